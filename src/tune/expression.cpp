#include "tune/expression.h"

#include "core/near_names.h"
#include "harness/numbers.h"
#include "harness/refuse.h"
#include "harness/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <utility>
#include <vector>

namespace metalloid::tune {
namespace {

constexpr int kMaxDepth = 64;
constexpr std::size_t kMaxLength = 4096;

struct Operator {
  std::string_view symbol;
  int precedence;
};

constexpr int kEquality = 6;
constexpr int kOrder = 7;

/// Each comes before those that are its prefixes.
constexpr std::array<Operator, 18> kOperators = {{
    {"||", 1},
    {"&&", 2},
    {"==", kEquality},
    {"!=", kEquality},
    {"<<", 8},
    {">>", 8},
    {"<=", kOrder},
    {">=", kOrder},
    {"|", 3},  //
    {"^", 4},
    {"&", 5},
    {"<", kOrder},
    {">", kOrder},
    {"+", 9},
    {"-", 9},
    {"*", 10},
    {"/", 10},
    {"%", 10},
}};

bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool starts_number(std::string_view text) { return !text.empty() && (is_digit(text[0]) || text[0] == '.'); }
bool is_whole(const Value& value) { return std::holds_alternative<std::int64_t>(value); }
bool is_true(const Value& value) { return to_real(value) != 0; }
Value truth(bool value) { return std::int64_t{value}; }

template <typename T>
std::optional<Value> compare(std::string_view symbol, const T& a, const T& b) {
  if (symbol == "==" || symbol == "!=") return truth((a == b) == (symbol == "=="));
  if (symbol == "<") return truth(a < b);
  if (symbol == ">") return truth(a > b);
  if (symbol == "<=") return truth(a <= b);
  if (symbol == ">=") return truth(a >= b);
  return std::nullopt;
}

Value apply_whole(std::string_view symbol, std::int64_t a, std::int64_t b) {
  if (auto result = compare(symbol, a, b)) return *result;
  if (symbol == "&") return a & b;
  if (symbol == "|") return a | b;
  if (symbol == "^") return a ^ b;
  std::int64_t result = 0;
  bool overflows = false;
  if (symbol == "/" || symbol == "%") {
    if (b == 0) refuse("{} {} 0 divides by zero", a, symbol);
    overflows = b == -1 && a == INT64_MIN;
    if (!overflows) result = symbol == "/" ? a / b : a % b;
  } else if (symbol == "<<" || symbol == ">>") {
    if (b < 0 || b > 62) refuse("cannot shift by {}", b);
    if (symbol == ">>") return a >> b;
    overflows = __builtin_mul_overflow(a, std::int64_t{1} << b, &result);
  } else {
    overflows = symbol == "+"   ? __builtin_add_overflow(a, b, &result)
                : symbol == "-" ? __builtin_sub_overflow(a, b, &result)
                                : __builtin_mul_overflow(a, b, &result);
  }
  if (overflows) refuse("{} {} {} does not fit in 64 bits", a, symbol, b);
  return result;
}

Value operate(std::string_view symbol, const Value& a, const Value& b) {
  if (std::holds_alternative<std::string>(a) && std::holds_alternative<std::string>(b)) {
    if (auto result = compare(symbol, a, b)) return *result;
  }
  if (!is_whole(a) || !is_whole(b)) {
    const double x = to_real(a);
    const double y = to_real(b);
    if (auto result = compare(symbol, x, y)) return *result;
    if (symbol == "+") return x + y;
    if (symbol == "-") return x - y;
    if (symbol == "*") return x * y;
    if (symbol == "/") return x / y;
  }
  return apply_whole(symbol, to_integer(a), to_integer(b));
}

Value ceil_div(const Value& a, const Value& b) {
  const std::int64_t x = to_integer(a);
  const std::int64_t y = to_integer(b);
  const bool rounds_up = is_true(apply_whole("%", x, y)) && (x < 0) == (y < 0);
  return operate("+", apply_whole("/", x, y), truth(rounds_up));
}

Value next_power_of_2(const Value& value) {
  const auto at_least = static_cast<std::uint64_t>(std::max<std::int64_t>(to_integer(value), 1));
  return apply_whole("<<", 1, static_cast<std::int64_t>(std::bit_width(at_least - 1)));
}

struct Function {
  std::string name;
  std::size_t arguments;
  Value (*call)(const Value& first, const Value& last);
};

const Function& find_function(std::string_view name) {
  using V = const Value&;
  static const std::vector<Function> kFunctions = {
      {"ceil_div", 2, ceil_div},
      {"round_up", 2, [](V a, V b) { return operate("*", ceil_div(a, b), b); }},
      {"min", 2, [](V a, V b) { return is_true(operate("<", b, a)) ? b : a; }},
      {"max", 2, [](V a, V b) { return is_true(operate(">", b, a)) ? b : a; }},
      {"next_power_of_2", 1, [](V a, V) { return next_power_of_2(a); }},
      {"sqrt", 1, [](V a, V) { return Value(std::sqrt(to_real(a))); }},
  };
  const auto found = std::ranges::find(kFunctions, name, &Function::name);
  if (found == kFunctions.end()) refuse("there is no function '{}'; {}", name, suggest_names(name, kFunctions));
  return *found;
}

/// Evaluates as it parses. A branch that is not taken is parsed with `live` false.
class Parser {
 public:
  Parser(std::string_view text, const Lookup& lookup) : rest_(text), lookup_(&lookup) {}

  Value whole(bool live) {
    Value value = conditional(live);
    if (!trim(rest_).empty()) expected("an operator");
    return live ? value : truth(true);
  }

 private:
  [[noreturn]] void expected(std::string_view what) const {
    if (trim(rest_).empty()) refuse("expected {} at the end", what);
    refuse("expected {} at '{}'", what, trim(rest_).substr(0, 20));
  }

  bool take(std::string_view symbol) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(symbol)) return false;
    rest_.remove_prefix(symbol.size());
    return true;
  }

  void require(std::string_view symbol) {
    if (!take(symbol)) expected(fmt::format("'{}'", symbol));
  }

  template <typename Parse>
  Value nested(const Parse& parse) {
    if (++depth_ > kMaxDepth) refuse("it is nested over {} deep", kMaxDepth);
    Value value = parse();
    --depth_;
    return value;
  }

  Value conditional(bool live) {
    return nested([&] {
      Value condition = binary(1, live);
      if (!take("?")) return condition;
      const bool first = live && is_true(condition);
      const Value yes = conditional(first);
      require(":");
      const Value no = conditional(live && !first);
      return first ? yes : no;
    });
  }

  Value binary(int precedence, bool live) {
    Value left = unary(live);
    for (int last = 0;;) {
      rest_ = trim(rest_);
      const auto* next =
          std::ranges::find_if(kOperators, [&](Operator each) { return rest_.starts_with(each.symbol); });
      if (next == kOperators.end() || next->precedence < precedence) return left;
      // C would compare the first comparison's 0 or 1, which no one means.
      if (std::exchange(last, next->precedence) == next->precedence && (last == kEquality || last == kOrder)) {
        refuse("comparisons do not chain; join two of them with &&");
      }
      take(next->symbol);
      const bool is_logical = next->symbol == "&&" || next->symbol == "||";
      const bool is_decided = live && is_logical && is_true(left) == (next->symbol == "||");
      const Value right = binary(next->precedence + 1, live && !is_decided);
      if (live) left = is_logical ? truth(is_true(is_decided ? left : right)) : operate(next->symbol, left, right);
    }
  }

  Value unary(bool live) {
    const bool negates = take("-");
    if (!negates && !take("!")) return primary(live);
    Value value = nested([&] { return unary(live); });
    if (!live) return value;
    return negates ? operate("*", std::int64_t{-1}, value) : truth(!is_true(value));
  }

  Value primary(bool live) {
    if (take("(")) {
      Value value = conditional(live);
      require(")");
      return value;
    }
    if (take("'")) {
      std::string text(rest_.substr(0, rest_.find('\'')));
      rest_.remove_prefix(text.size());
      require("'");
      return text;
    }
    const std::string_view word = take_word();
    if (starts_number(word)) {
      Value number = parse_value(word);
      if (std::holds_alternative<std::string>(number)) refuse("'{}' is not a number", word);
      return number;
    }
    if (word == "true" || word == "false") return truth(word == "true");
    return take("(") ? call(find_function(word), live) : (*lookup_)(word, live);
  }

  /// A number, or a name, which may have dots.
  std::string_view take_word() {
    const bool is_number = starts_number(rest_);
    std::size_t end = 0;
    for (; end < rest_.size(); ++end) {
      const char c = rest_[end];
      const bool signs_exponent = end > 0 && (c == '-' || c == '+') && (rest_[end - 1] | ' ') == 'e';
      if (!is_word(c) && c != '.' && !(is_number && signs_exponent)) break;
    }
    if (end == 0) expected("a number or a name");
    return std::exchange(rest_, rest_.substr(end)).substr(0, end);
  }

  Value call(const Function& function, bool live) {
    std::vector<Value> arguments = {conditional(live)};
    while (take(",")) arguments.push_back(conditional(live));
    require(")");
    if (arguments.size() != function.arguments) {
      refuse("{} takes {}", function.name, count_of(function.arguments, "argument"));
    }
    return live ? function.call(arguments.front(), arguments.back()) : truth(true);
  }

  std::string_view rest_;
  const Lookup* lookup_;
  int depth_ = 0;
};

}  // namespace

Value evaluate(std::string_view expression, const Lookup& lookup, bool live) {
  if (expression.size() > kMaxLength) refuse("an expression may have at most {} characters", kMaxLength);
  return Parser(expression, lookup).whole(live);
}

bool is_identifier(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_word);
}

Value parse_value(std::string_view text) {
  std::int64_t whole = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), whole);
  if (error == std::errc() && end == text.data() + text.size()) return whole;
  if (const std::optional<double> real = parse_real(text); real && std::isfinite(*real)) return *real;
  return std::string(text);
}

std::string to_text(const Value& value) {
  std::string text = std::visit([](const auto& held) { return fmt::format("{}", held); }, value);
  if (std::holds_alternative<double>(value) && text.find_first_of(".en") == std::string::npos) text += ".0";
  return text;
}

double to_real(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) refuse("expected a number, but got the text '{}'", *text);
  return is_whole(value) ? static_cast<double>(std::get<std::int64_t>(value)) : std::get<double>(value);
}

std::int64_t to_integer(const Value& value) {
  if (is_whole(value)) return std::get<std::int64_t>(value);
  const double real = to_real(value);
  if (real != std::trunc(real) || std::abs(real) > 0x1p53) refuse("expected a whole number, but got {}", real);
  return static_cast<std::int64_t>(real);
}

}  // namespace metalloid::tune

#include "expression.h"

#include "support.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

namespace metalloid::triton {

enum class Expression::Operation {
  literal,
  name,
  sqrt,
  add,
  subtract,
  multiply,
  divide,
  remainder,
  ceil_div,
  min,
  max,
  equal,
  unequal,
  less,
  at_most,
  greater,
  at_least,
};

class Expression::Parser {
 public:
  Parser(Expression& result, std::span<const std::string> names)
      : result_(result), names_(names), rest_(result.text_) {}

  void parse() {
    binary(0);
    skip_spaces();
    if (!rest_.empty()) result_.fail(fmt::format("did not expect '{}'", rest_));
  }

 private:
  using enum Operation;
  struct Symbol {
    std::string_view text;
    Operation operation;
    /// An operator's precedence, or the number of a function's arguments.
    int rank;
  };

  static constexpr int kLevels = 3;
  static constexpr int kDeepest = 32;
  static constexpr auto kOperators = std::to_array<Symbol>({{"==", equal, 0},
                                                            {"!=", unequal, 0},
                                                            {"<=", at_most, 0},
                                                            {">=", at_least, 0},
                                                            {"<", less, 0},
                                                            {">", greater, 0},
                                                            {"+", add, 1},
                                                            {"-", subtract, 1},
                                                            {"*", multiply, 2},
                                                            {"/", divide, 2},
                                                            {"%", remainder, 2}});
  static constexpr auto kFunctions =
      std::to_array<Symbol>({{"ceil_div", ceil_div, 2}, {"min", min, 2}, {"max", max, 2}, {"sqrt", sqrt, 1}});

  void emit(Operation operation, Number number = {}) { result_.steps_.push_back({operation, number}); }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool take(std::string_view text) {
    skip_spaces();
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void expect(std::string_view text) {
    if (!take(text)) result_.fail(fmt::format("expected '{}' before '{}'", text, rest_));
  }

  void binary(int level) {
    if (level == kLevels) return operand();
    binary(level + 1);
    const auto is_next = [&](const Symbol& symbol) { return symbol.rank == level && take(symbol.text); };
    for (int count = 0;; ++count) {
      const auto* symbol = std::ranges::find_if(kOperators, is_next);
      if (symbol == kOperators.end()) return;
      if (level == 0 && count > 0) result_.fail("comparisons do not chain; put a comma between two conditions");
      binary(level + 1);
      emit(symbol->operation);
    }
  }

  void operand() {
    if (++depth_ > kDeepest) result_.fail(fmt::format("it is nested more than {} deep", kDeepest));
    if (take("-")) {
      operand();
      emit(literal, -1);
      emit(multiply);
    } else if (take("(")) {
      binary(0);
      expect(")");
    } else if (rest_.find_first_of(".0123456789") == 0) {
      number();
    } else {
      word();
    }
    --depth_;
  }

  void number() {
    const char* start = std::to_address(rest_.begin());
    const char* end = start + rest_.size();
    std::int64_t whole = 0;
    double real = 0;
    const auto as_whole = std::from_chars(start, end, whole);
    const auto as_real = std::from_chars(start, end, real);
    const bool is_whole = as_whole.ptr == as_real.ptr;
    if ((is_whole ? as_whole : as_real).ec != std::errc{}) result_.fail("a number is malformed or too large");
    emit(literal, is_whole ? Number(whole) : Number(real));
    rest_ = {as_real.ptr, end};
  }

  void word() {
    const auto is_part = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
    const std::string_view text(rest_.begin(), std::ranges::find_if_not(rest_, is_part));
    if (text.empty()) result_.fail(fmt::format("expected a number or a name before '{}'", rest_));
    rest_.remove_prefix(text.size());

    if (const auto found = std::ranges::find(names_, text); found != names_.end()) {
      emit(name, found - names_.begin());
    } else if (text == "true" || text == "false") {
      emit(literal, text == "true" ? 1 : 0);
    } else if (const auto* call = std::ranges::find(kFunctions, text, &Symbol::text); call != kFunctions.end()) {
      for (int i = 0; i < call->rank; ++i) {
        expect(i == 0 ? "(" : ",");
        binary(0);
      }
      expect(")");
      emit(call->operation);
    } else {
      result_.fail(fmt::format("'{}' is not known here; the names are {}", text, fmt::join(names_, ", ")));
    }
  }

  Expression& result_;
  std::span<const std::string> names_;
  std::string_view rest_;
  int depth_ = 0;
};

double to_real(Number number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

Expression::Expression(std::string parameter, std::string text, std::span<const std::string> names)
    : parameter_(std::move(parameter)), text_(std::move(text)) {
  Parser(*this, names).parse();
}

void Expression::fail(const std::string& reason) const {
  refuse("in '{}' of the parameter '{}': {}", text_, parameter_, reason);
}

Number Expression::apply(Operation operation, Number left, Number right) const {
  using enum Operation;
  const auto compute = [&]<typename T>(T a, T b) -> Number {
    if (b == 0 && (operation == divide || operation == remainder || operation == ceil_div)) fail("division by zero");
    switch (operation) {
      case add:
        return a + b;
      case subtract:
        return a - b;
      case multiply:
        return a * b;
      case divide:
        return a / b;
      case min:
        return std::min(a, b);
      case max:
        return std::max(a, b);
      case equal:
        return std::int64_t{a == b};
      case unequal:
        return std::int64_t{a != b};
      case less:
        return std::int64_t{a < b};
      case at_most:
        return std::int64_t{a <= b};
      case greater:
        return std::int64_t{a > b};
      case at_least:
        return std::int64_t{a >= b};
      default:
        break;
    }
    if constexpr (std::is_integral_v<T>) {
      return operation == remainder ? a % b : a / b + (a % b != 0 && (a < 0) == (b < 0));
    } else {
      fail("% and ceil_div take integers");
    }
  };
  if (left.index() != 0 || right.index() != 0) return compute(to_real(left), to_real(right));

  const std::int64_t a = std::get<0>(left);
  const std::int64_t b = std::get<0>(right);
  std::int64_t unused = 0;
  // The lowest integer is the only one whose quotient can overflow.
  if (a == INT64_MIN || (operation == add && __builtin_add_overflow(a, b, &unused)) ||
      (operation == subtract && __builtin_sub_overflow(a, b, &unused)) ||
      (operation == multiply && __builtin_mul_overflow(a, b, &unused))) {
    fail("it overflows 64 bits");
  }
  return compute(a, b);
}

Number Expression::evaluate(std::span<const std::int64_t> values) const {
  std::vector<Number> stack;
  for (const auto& [operation, number] : steps_) {
    if (operation == Operation::literal) {
      stack.push_back(number);
    } else if (operation == Operation::name) {
      stack.emplace_back(values[std::get<0>(number)]);
    } else if (operation == Operation::sqrt) {
      stack.back() = std::sqrt(to_real(stack.back()));
    } else {
      const Number right = stack.back();
      stack.pop_back();
      stack.back() = apply(operation, stack.back(), right);
    }
  }
  return stack.back();
}

std::int64_t Expression::integer(std::span<const std::int64_t> values, std::int64_t least, std::int64_t most) const {
  const Number result = evaluate(values);
  const auto* whole = std::get_if<std::int64_t>(&result);
  if (whole == nullptr) fail(fmt::format("expected an integer, but got {:#}", to_real(result)));
  if (*whole < least || *whole > most) fail(fmt::format("expected {} to {}, but got {}", least, most, *whole));
  return *whole;
}

std::vector<std::size_t> Expression::names_used() const {
  std::vector<std::size_t> used;
  for (const auto& [operation, number] : steps_) {
    if (operation == Operation::name) used.push_back(std::get<0>(number));
  }
  return used;
}

}  // namespace metalloid::triton

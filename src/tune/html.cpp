// The report as one page, with no script and nothing to fetch. Every text of the user's goes through `escape`.
#include "harness/text.h"
#include "tune/report.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numbers>

namespace metalloid::tune {
namespace {

/// The rows of a shape that show before the rest are asked for.
constexpr std::size_t kRowsShown = 12;
constexpr std::size_t kColours = 8;

constexpr const char* kStyle = R"(
:root { color-scheme: light dark; --text: #1c2128; --faint: #626b76; --line: #dde1e6; --page: #fff; --bar: #9db4d0;
  --good: #1a7f4b; --bad: #c2352b; --c0: #2f6fd0; --c1: #e07b16; --c2: #1a9a6c; --c3: #c23f8a; --c4: #7a55d1;
  --c5: #9a8420; --c6: #1b9bb5; --c7: #8a5a44; }
@media (prefers-color-scheme: dark) { :root { --text: #e4e8ed; --faint: #9aa4b0; --line: #333a44; --page: #14181d;
  --bar: #50688a; --good: #4cc585; --bad: #f4796f; } }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--text); background: var(--page); max-width: 1240px;
  margin: 2rem auto; padding: 0 1rem; }
h1, h2, p, li { overflow-wrap: anywhere; } h1 { margin-bottom: 0; } h2 { margin: 2.2rem 0 .3rem; font-size: 1.15rem; }
p { margin: .3rem 0 .7rem; } .faint, summary, th { color: var(--faint); } summary { cursor: pointer; margin: .5rem 0; }
a { color: inherit; } .wide { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; min-width: 940px; font-size: 13.5px; font-variant-numeric: tabular-nums; }
table.ranks { table-layout: fixed; }
th, td { padding: .3rem .5rem; border-top: 1px solid var(--line); text-align: right; }
th { font-weight: 500; border-top: 0; vertical-align: bottom; }
.text { text-align: left; overflow-wrap: anywhere; } th.name { width: 33%; } th.chart { width: 15%; }
.text span { display: inline-block; }
.best td { font-weight: 600; } .best .status, .tie .status { color: var(--good); }
.wrong .status, .failed .status { color: var(--bad); } .status { white-space: nowrap; }
.why td { border-top: 0; padding-top: 0; }
pre { margin: 0; font-size: 12px; color: var(--faint); white-space: pre-wrap; max-height: 12em; overflow-y: auto; }
.bar { fill: var(--bar); } .best .bar { fill: var(--good); } .tie .bar { fill: var(--good); opacity: .55; }
.whisker { stroke: var(--text); } .grid { stroke: var(--line); } .roof { stroke: var(--text); stroke-width: 2; fill: none; }
svg { display: block; } svg.roofline { width: 100%; min-width: 700px; } svg text { fill: var(--faint); font-size: 13px; }
.key { display: inline-block; width: .7em; height: .7em; border-radius: 50%; margin-right: .5em; }
)";

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const bool is_markup = std::string_view("<>&\"'").find(c) != std::string_view::npos;
    escaped += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

std::string text_of(const Json& json) { return escape(json.get<std::string>()); }
double number(const Json& json) { return json.is_number() ? json.get<double>() : 0; }
std::string colour(std::size_t shape) { return fmt::format("var(--c{})", shape % kColours); }

/// A long one breaks after its back end.
std::string name_of(const Json& result) {
  const std::string name = fmt::format("<span>{}</span>", text_of(result["variant"]));
  return result["backend"].is_null()
             ? name
             : fmt::format(R"(<span class="faint">{}/</span>{})", text_of(result["backend"]), name);
}

std::vector<const Json*> right_ones(const Json& report, const Json& shape) {
  std::vector<const Json*> results = ranked(report, shape);
  std::erase_if(results, [](const Json* result) { return (*result)["status"] != "ok"; });
  return results;
}

/// A bar of `share` of the cell's width, with a line of `spread` across its end.
std::string bar(double share, double spread = 0) {
  const auto percent = [](double part) { return std::clamp(100 * part, 0.0, 100.0); };
  return fmt::format(R"(<svg width="100%" height="14"><rect class="bar" width="{:.1f}%" height="14" rx="2"/>)"
                     R"(<line class="whisker" x1="{:.1f}%" x2="{:.1f}%" y1="7" y2="7"/></svg>)",
                     percent(share), percent(share - (spread / 2)), percent(share + (spread / 2)));
}

std::string winners(const Json& report) {
  std::string html =
      R"(<h2>Winners</h2><div class="wide"><table><tr><th class="text">shape<th class="text">variant<th>ties)"
      R"(<th>device us<th>GB/s<th class="text chart">of the memory roof<th>)";
  std::size_t index = 0;
  for (const Json& shape : report["shapes"]) {
    html +=
        fmt::format(R"(<tr><td class="text"><span class="key" style="background:{}"></span><a href="#shape{}">{}</a>)",
                    colour(index), index, text_of(shape["shape"]));
    ++index;
    const std::vector<const Json*> right = right_ones(report, shape);
    if (right.empty()) {
      html += fmt::format(R"(<td class="text faint" colspan="6">no variant {})",
                          ranked(report, shape).empty() ? "ran" : "is right");
      continue;
    }
    const Json& best = *right.front();
    const auto ties =
        std::count_if(right.begin() + 1, right.end(), [](const Json* each) { return (*each)["tie"] == true; });
    const double share = number(best["gb_per_s"]) / number(report["roofs"]["gb_per_s"]);
    html += fmt::format(R"(<td class="text">{}<td>{}<td>{}<td>{}<td>{}<td>{:.0f}%)", name_of(best), ties,
                        figure(best["time_us"]), figure(best["gb_per_s"]), bar(share), 100 * share);
  }
  return html + "</table></div>\n";
}

/// A logarithmic axis over whole decades.
struct Axis {
  double first_pixel;
  double last_pixel;
  int low = 99;
  int high = -99;

  void include(double value) {
    low = std::min(low, static_cast<int>(std::floor(std::log10(value / 1.2))));
    high = std::max(high, static_cast<int>(std::ceil(std::log10(value * 1.2))));
  }
  double pixel(double value) const {
    return first_pixel + ((last_pixel - first_pixel) * (std::log10(value) - low) / (high - low));
  }
};

std::string roofline(const Json& report) {
  const double bandwidth = number(report["roofs"]["gb_per_s"]);
  const double peak = number(report["roofs"]["gflop_per_s"]);
  const double ridge = peak / bandwidth;
  Axis x = {70, 1130};
  Axis y = {380, 14};
  x.include(ridge / 3);
  x.include(ridge * 3);
  y.include(peak * 1.3);
  struct Point {
    double intensity;
    std::size_t shape;
    const Json* result;
  };
  std::vector<Point> points;
  for (std::size_t i = 0; i < report["shapes"].size(); ++i) {
    const Json& shape = report["shapes"][i];
    const double intensity = shape.value("flops", 0.0) / shape.value("bytes", 1.0);
    for (const Json* result : right_ones(report, shape)) {
      if (!std::isnormal(intensity) || intensity < 0 || number((*result)["gflop_per_s"]) <= 0) continue;
      points.push_back({intensity, i, result});
      x.include(intensity);
      y.include((*result)["gflop_per_s"]);
    }
  }
  const double leftmost = std::pow(10, x.low);
  y.include(bandwidth * leftmost);
  const double slope = std::atan2(y.pixel(10) - y.pixel(1), x.pixel(10) - x.pixel(1)) * 180 / std::numbers::pi;

  std::string svg;
  for (int power = x.low; power <= x.high; ++power) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.0f} 14V380"/><text x="{0:.0f}" y="398" text-anchor="middle">{1:g}</text>)",
        x.pixel(std::pow(10, power)), std::pow(10, power));
  }
  for (int power = y.low; power <= y.high; ++power) {
    svg += fmt::format(
        R"(<path class="grid" d="M70 {0:.0f}H1130"/><text x="64" y="{0:.0f}" dy="4" text-anchor="end">{1:g}</text>)",
        y.pixel(std::pow(10, power)), std::pow(10, power));
  }
  svg += fmt::format(
      R"(<path class="roof" d="M70 {0:.1f}L{1:.1f} {2:.1f}H1130"/>)"
      R"(<text x="1124" y="{2:.0f}" dy="17" text-anchor="end">float32 multiply-adds: {3} GFLOP/s</text>)"
      R"svg(<text transform="translate(70 {0:.0f}) rotate({5:.1f})" x="14" y="-7">memory: {4} GB/s</text>)svg"
      R"(<text x="600" y="420" text-anchor="middle">FLOP per byte</text>)"
      R"svg(<text transform="translate(12 197) rotate(-90)" text-anchor="middle">GFLOP/s</text>)svg",
      y.pixel(bandwidth * leftmost), x.pixel(ridge), y.pixel(peak), figure(peak), figure(bandwidth), slope);
  // The winners lie on top.
  std::ranges::partition(points, [](const Point& point) { return (*point.result)["best"] != true; });
  for (const auto& [intensity, shape, result] : points) {
    const Json& rate = (*result)["gflop_per_s"];
    svg +=
        fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" style="fill:{};{}><title>{}, {}: {} GFLOP/s</title></circle>)",
                    x.pixel(intensity), y.pixel(rate), colour(shape),
                    (*result)["best"] == true ? R"svg(stroke:var(--page)" r="7")svg" : R"(opacity:.35" r="3.5")",
                    escape(full_name(*result)), text_of((*result)["shape"]), figure(rate));
  }
  const char* const caption = points.empty()
                                  ? "There are no points: each needs a right variant, and the manifest's \"flops\"."
                                  : "Each right variant is a point in its shape's colour, and the large ones won.";
  return fmt::format(
      R"(<h2>Roofline</h2><p class="faint">{} The roofs were measured in this run; matrix units can pass )"
      R"(the upper one.</p><div class="wide"><svg class="roofline" viewBox="0 0 1150 428" role="img" )"
      R"(aria-label="Roofline">{}</svg></div>)",
      caption, svg);
}

std::string rows(std::span<const Json* const> results, double best_time) {
  std::string html =
      R"(<div class="wide"><table class="ranks"><tr><th class="text name">variant<th class="text">status)"
      R"(<th class="text chart">relative speed)";
  for (const Column& column : figure_columns()) html += fmt::format("<th>{}", column.title);
  for (const Json* each : results) {
    const Json& result = *each;
    const double time = number(result["time_us"]);
    const std::string place = standing(result);
    const bool has_bar = result["status"] == "ok" && time > 0;
    html += fmt::format(R"(<tr class="{}"><td class="text">{}<td class="text status">{}<td>{})",
                        split(place, ',').front(), name_of(result), place,
                        has_bar ? bar(best_time / time, best_time / time * number(result["spread_us"]) / time) : "");
    for (const Column& column : figure_columns()) html += "<td>" + figure(result[column.key]);
    std::string notes = result["reason"];
    for (const Json& finding : result.value("findings", Json::array())) {
      if (notes.find(finding.get<std::string>()) == std::string::npos) notes += "\n" + finding.get<std::string>();
    }
    if (!notes.empty())
      html += fmt::format(R"(<tr class="why"><td class="text" colspan="10"><pre>{}</pre>)", escape(trim(notes)));
    html += '\n';
  }
  return html + "</table></div>";
}

std::string section(const Json& report, std::size_t index) {
  const Json& shape = report["shapes"][index];
  std::string html = fmt::format(R"(<h2 id="shape{}"><span class="key" style="background:{}"></span>{}</h2>)", index,
                                 colour(index), text_of(shape["shape"]));
  std::vector<std::string> facts;
  if (shape.contains("reference")) facts.push_back(fmt::format("Compared with {}.", text_of(shape["reference"])));
  if (shape.contains("copies"))
    facts.push_back(fmt::format("Timed over {} copies of the arrays.", shape["copies"].dump()));
  if (shape.value("untried", 0) != 0)
    facts.push_back(fmt::format("{} not tried within the budget.", shape["untried"].dump()));
  html += fmt::format(R"(<p class="faint">{}</p>)", fmt::join(facts, " "));

  // The wrong and the failed always show.
  std::vector<const Json*> shown = ranked(report, shape);
  const std::vector<const Json*> right = right_ones(report, shape);
  const std::size_t top = std::min(right.size(), kRowsShown);
  shown.erase(shown.begin() + static_cast<std::ptrdiff_t>(top), shown.begin() + std::ssize(right));
  const double best_time = right.empty() ? 0 : number((*right.front())["time_us"]);
  if (!shown.empty()) html += rows(shown, best_time);
  if (top < right.size()) {
    html += fmt::format("<details><summary>{}</summary>{}</details>", count_of(right.size() - top, "slower variant"),
                        rows(std::span(right).subspan(top), best_time));
  }
  for (const auto& [reason, names] : skipped(report, shape)) {
    html += fmt::format("<details><summary>{} skipped, as {}</summary><p>{}</p></details>", names.size(),
                        escape(reason), escape(fmt::to_string(fmt::join(names, ", "))));
  }
  return html + "\n";
}

}  // namespace

std::string to_html(const Json& report) {
  std::string html = fmt::format(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
      R"(<meta name="viewport" content="width=device-width, initial-scale=1"><title>{0}: tuning report</title>)"
      R"(<style>{1}</style></head><body><h1>{0}</h1><p class="faint">{2} on {3}, in {4} s. Times are medians of at )"
      R"(least {5}, and a spread is the range of their middle half.</p>)",
      text_of(report["name"]), kStyle, count_of(report["shapes"].size(), "shape"), text_of(report["device_name"]),
      figure(report["seconds"]), count_of(report["iterations"], "sample"));
  html += winners(report) + roofline(report);
  for (std::size_t i = 0; i < report["shapes"].size(); ++i) html += section(report, i);
  return html + "</body></html>\n";
}

}  // namespace metalloid::tune

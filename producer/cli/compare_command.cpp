#include <fmt/format.h>

#include <set>

#include "lib/comparison/comparison.h"
#include "lib/core/files.h"
#include "lib/core/text.h"
#include "lib/dashboard/page.h"
#include "producer/cli/commands.h"
#include "producer/cli/table.h"

namespace rollq {
namespace {

std::string shown_score(const Json& number, int digits = 5) {
  return number.is_null() ? "-" : fmt::format("{:.{}g}", number.get<double>(), digits);
}

std::string shown_interval(const Json& row, int digits = 5) {
  if (row["low"].is_null()) return "-";
  return shown_score(row["low"], digits) + " to " + shown_score(row["high"], digits);
}

std::string group_table(const Json& found) {
  std::vector<TableRow> rows = {{"GROUP", "RUNS", "MEAN", "IQM", "95% INTERVAL"}};
  const auto add = [&](const std::string& name, const Json& row) {
    rows.push_back({name, row["runs"].dump(), shown_score(row["mean"]), shown_score(row["iqm"]),
                    shown_interval(row)});
  };
  for (const Json& group : found["groups"]) {
    add(group["name"].get<std::string>(), group);
    if (found["normalized"] == false) continue;
    for (const Json& own : group["environments"]) add("  " + own["env"].get<std::string>(), own);
  }
  return render_table(rows);
}

std::string pair_table(const Json& found) {
  std::vector<TableRow> rows = {
      {"GROUP", "AGAINST", "P(IMPROVEMENT)", "95% INTERVAL", "P-VALUE", "VERDICT"}};
  for (const Json& pair : found["pairs"]) {
    rows.push_back({pair["group"].get<std::string>(), pair["against"].get<std::string>(),
                    shown_score(pair["probability"], 2), shown_interval(pair, 2),
                    shown_score(pair["p_value"], 2), pair["verdict"].get<std::string>()});
  }
  return rows.size() == 1 ? "" : "\n" + render_table(rows);
}

std::string difference_table(const Json& found) {
  constexpr std::size_t kLongestValue = 60;
  std::set<std::string> keys;
  std::vector<TableRow> rows = {{"WHAT DIFFERS"}};
  for (const Json& group : found["groups"]) {
    rows[0].push_back(group["name"].get<std::string>());
    for (const auto& [key, value] : group["settings"].items()) keys.insert(key);
  }
  for (const std::string& key : keys) {
    rows.push_back({key});
    for (const Json& group : found["groups"]) {
      rows.back().push_back(shortened(group["settings"].value(key, "-"), kLongestValue));
    }
  }
  return keys.empty() ? "" : "\n" + render_table(rows);
}

std::string comparison_text(const Json& found) {
  const Json& steps = found["steps"];
  std::string text = fmt::format(
      "{} {}\n\n{}{}{}", printable(found["metric"].get<std::string>()),
      steps.is_null() ? "at the end of each run"
                      : fmt::format("at {} steps", with_commas(steps.get<std::int64_t>())),
      group_table(found), pair_table(found), difference_table(found));
  std::vector<TableRow> rows;
  for (const Json& note : found["notes"]) rows.push_back({"note", note.get<std::string>()});
  if (found.contains("out")) rows.push_back({"out", found["out"].get<std::string>()});
  return rows.empty() ? text : text + "\n" + render_table(rows);
}

}  // namespace

Output compare_command(const Options& options, const CompareOptions& compare) {
  if (!options.out.empty()) require_page_name(options.out);
  ComparisonRequest request{compare.folders, compare.metric, {}, !options.out.empty()};
  if (compare.steps) request.steps = static_cast<std::int64_t>(*compare.steps);
  Json found = compare_runs(request);
  if (!options.out.empty()) {
    write_file(options.out, bytes_of(report_page(found)));
    for (Json& group : found["groups"]) {
      for (Json& environment : group["environments"]) environment.erase("curve");
    }
    found["out"] = options.out;
  }
  return {found, comparison_text(found)};
}

}  // namespace rollq

#include "lib/run/metric_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <set>

#include "lib/core/files.h"
#include "lib/core/folders.h"

namespace rollq {
namespace {

/// A metric's name as a JSON string. A spreadsheet that splits the line may start a cell inside it,
/// so whatever could open a formula there is escaped, which a JSON reader undoes.
std::string json_name(const std::string& name) {
  const bool taken = name == "update" || name == "steps" || name == "time";
  const std::string quoted = nlohmann::json(taken ? name + "_" : name)
                                 .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  std::string safe;
  bool in_word = false;
  for (const char letter : quoted) {
    const bool opens_formula =
        !in_word && std::string_view("=+-@").find(letter) != std::string_view::npos;
    safe += opens_formula ? fmt::format("\\u{:04x}", int{letter}) : std::string(1, letter);
    in_word = std::isalnum(static_cast<unsigned char>(letter)) != 0;
  }
  return safe;
}

std::string json_number(double value) {
  return std::isfinite(value) ? fmt::format("{}", value) : "null";
}

std::optional<MetricRow> row_in(std::string_view line) {
  const auto object = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  if (!object.contains("update") || !object.at("update").is_number_integer()) return std::nullopt;
  MetricRow row{.update = object.at("update").get<std::int64_t>()};
  for (const auto& [name, value] : object.items()) {
    if (name == "update" || !value.is_number()) continue;
    if (name == "steps") {
      row.steps = value.get<std::int64_t>();
    } else if (name == "time") {
      row.time = value.get<double>();
    } else {
      row.values[name] = value.get<double>();
    }
  }
  return row;
}

/// Spares the lines that metric_line wrote a full parse, which is most of the time of a resume.
std::optional<std::int64_t> update_of_line(std::string_view line) {
  constexpr std::string_view kStart = R"({"update":)";
  if (line.starts_with(kStart) && line.ends_with("}\n")) {
    std::int64_t update = 0;
    const auto read = std::from_chars(line.data() + kStart.size(), &line.back(), update);
    if (read.ec == std::errc() && *read.ptr == ',') return update;
  }
  const std::optional<MetricRow> row = row_in(line);
  return row ? std::optional(row->update) : std::nullopt;
}

Bytes content_of(const std::filesystem::path& path) {
  std::error_code missing;
  if (!std::filesystem::exists(path, missing)) return {};
  return read_file(path, std::numeric_limits<std::size_t>::max());
}

/// Each with its line break, which the last may lack.
std::vector<std::string_view> lines_of(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));
    text.remove_prefix(lines.back().size());
  }
  return lines;
}

}  // namespace

std::string metric_line(const MetricRow& row) {
  std::string line = fmt::format(R"({{"update":{},"steps":{},"time":{})", row.update, row.steps,
                                 json_number(row.time));
  for (const auto& [name, value] : row.values) {
    line += fmt::format(",{}:{}", json_name(name), json_number(value));
  }
  return line + "}\n";
}

void MetricFile::keep_through(std::int64_t update) {
  const Bytes content = content_of(path_);
  MetricFile kept(path_);
  std::string text;
  for (const std::string_view line : lines_of(text_of(content))) {
    const std::optional<std::int64_t> its_update = update_of_line(line);
    const bool whole = line.ends_with('\n');
    if (its_update ? *its_update > update : !whole) continue;
    if (its_update) kept.note(*its_update);
    text.append(line).append(whole ? "" : "\n");
  }
  if (text != text_of(content)) write_file(path_, bytes_of(text));
  *this = std::move(kept);
}

std::vector<MetricRow> MetricFile::add(std::span<const MetricRow> rows) {
  std::vector<MetricRow> added;
  std::set<std::int64_t> updates;
  std::string text;
  for (const MetricRow& row : rows) {
    if (has(row.update) || !updates.insert(row.update).second) continue;
    text += metric_line(row);
    added.push_back(row);
  }
  if (!text.empty()) append_to_file(path_, text);
  for (const std::int64_t update : updates) note(update);
  return added;
}

void MetricFile::for_each_row(const std::function<void(const MetricRow&)>& visit) const {
  const Bytes content = content_of(path_);
  std::map<std::int64_t, std::string_view> lines;
  for (const std::string_view line : lines_of(text_of(content))) {
    if (const auto update = update_of_line(line)) lines.emplace(*update, line);
  }
  for (const auto& [update, line] : lines) {
    if (const std::optional<MetricRow> row = row_in(line)) visit(*row);
  }
}

bool MetricFile::has(std::int64_t update) const {
  const auto after = spans_.upper_bound(update);
  return after != spans_.begin() && std::prev(after)->second >= update;
}

void MetricFile::note(std::int64_t update) {
  if (has(update)) return;
  const auto after = spans_.upper_bound(update);
  const bool follows = after != spans_.begin() && std::prev(after)->second + 1 == update;
  (follows ? std::prev(after)->second : spans_[update]) = update;
}

}  // namespace rollq

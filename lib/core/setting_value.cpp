#include "lib/core/setting_value.h"

#include <fmt/format.h>
#include <iconv.h>
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "lib/core/error.h"
#include "lib/core/files.h"
#include "lib/core/setting_hints.h"

namespace rollq {
namespace {

constexpr std::size_t kMaxSettingsBytes = std::size_t{1} << 20;
constexpr int kMaxSettingsDepth = 16;
constexpr std::ptrdiff_t kMaxPoints = 4000;
constexpr std::string_view kBareKeyLetters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-";

/// Takes `text` up to the next `separator` off its front.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

/// toml++ limits the nesting of values but not of dotted keys, and recurses over both. The points
/// outside comment lines bound that depth, so this gives the line at which they become too many.
std::optional<int> line_with_too_many_points(std::string_view text) {
  std::ptrdiff_t points = 0;
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = take_until(text, '\n');
    const bool may_end_text =
        line.find(R"(""")") != std::string_view::npos || line.find("'''") != std::string_view::npos;
    if (!line.starts_with('#') || may_end_text) points += std::ranges::count(line, '.');
    if (points > kMaxPoints) return number;
  }
  return std::nullopt;
}

std::string key_name(std::string_view key) {
  const bool bare =
      !key.empty() && key.find_first_not_of(kBareKeyLetters) == std::string_view::npos;
  return bare ? std::string(key) : toml_text(key);
}

/// A file's values stand on lines; those of a --set argument do not.
struct TomlSource {
  std::string name;
  bool has_lines = true;

  std::string origin(const toml::source_region& region) const {
    return has_lines ? fmt::format("{}:{}", name, region.begin.line) : name;
  }
};

SettingValue value_of(const toml::node& node, const TomlSource& source, int depth);

std::vector<SettingValue> members_of(const toml::table& table, const TomlSource& source,
                                     int depth) {
  std::vector<std::pair<const toml::key*, const toml::node*>> members;
  for (const auto& [key, node] : table) members.emplace_back(&key, &node);
  std::ranges::stable_sort(members, {}, [](const auto& m) { return m.first->source().begin.line; });
  std::vector<SettingValue> values;
  for (const auto& [key, node] : members) {
    values.push_back(value_of(*node, source, depth + 1));
    values.back().name = key_name(key->str());
  }
  return values;
}

SettingValue value_of(const toml::node& node, const TomlSource& source, int depth) {
  using Kind = SettingValue::Kind;
  SettingValue value{.kind = Kind::date, .origin = source.origin(node.source())};
  if (depth > kMaxSettingsDepth) {
    throw InputError(fmt::format("{}: keys and lists are nested more than {} deep", value.origin,
                                 kMaxSettingsDepth));
  }
  if (const auto* table = node.as_table()) {
    value.kind = Kind::table;
    value.items = members_of(*table, source, depth);
  } else if (const auto* list = node.as_array()) {
    value.kind = Kind::list;
    for (const toml::node& item : *list) value.items.push_back(value_of(item, source, depth + 1));
  } else if (const auto* boolean = node.as_boolean()) {
    value.kind = Kind::boolean;
    value.boolean = boolean->get();
  } else if (const auto* integer = node.as_integer()) {
    value.kind = Kind::integer;
    value.integer = integer->get();
    value.real = static_cast<double>(value.integer);
  } else if (const auto* real = node.as_floating_point()) {
    value.kind = Kind::real;
    value.real = real->get();
  } else if (const auto* text = node.as_string()) {
    value.kind = Kind::text;
    value.text = text->get();
  } else {
    std::ostringstream written;
    node.visit([&](const auto& date) { written << date; });
    value.text = written.str();
  }
  return value;
}

[[noreturn]] void refuse_syntax(const toml::parse_error& error, std::string_view text,
                                const TomlSource& source) {
  if (!is_utf8(text)) {
    throw InputError(fmt::format("{}: this is not UTF-8 text; save the file as UTF-8",
                                 source.origin(error.source())));
  }
  if (text.starts_with("\ufeff")) text.remove_prefix(3);
  std::string_view line;
  for (unsigned n = 0; n < error.source().begin.line; ++n) line = take_until(text, '\n');
  const std::string hint = hint_for_line(line);
  throw InputError(fmt::format("{}: this is not valid TOML{}{}\n  {}\n  {}",
                               source.origin(error.source()), hint.empty() ? "" : "; ", hint,
                               excerpt(line), error.description()));
}

/// The one TOML value that `text` is, if it is one.
std::optional<toml::table> as_lone_value(std::string_view text) {
  if (line_with_too_many_points(text)) return std::nullopt;
  try {
    toml::table table = toml::parse(fmt::format("value = {}", text));
    if (table.size() == 1) return table;
    return std::nullopt;
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

std::string_view without_spaces(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

std::string utf8_from_utf16(std::string text, const std::filesystem::path& path) {
  std::string converted(2 * text.size(), '\0');
  char* from = text.data();
  char* to = converted.data();
  std::size_t unread = text.size();
  std::size_t room = converted.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &from, &unread, &to, &room);
  iconv_close(converter);
  converted.resize(converted.size() - room);
  if (unread == 0) return converted;
  throw InputError(fmt::format("{}:{}: this UTF-16 text cannot be read; save the file as UTF-8",
                               path.string(), std::ranges::count(converted, '\n') + 1));
}

/// Kept, since a file may be read once for its kind and again for its settings.
const Bytes& standard_input() {
  static const Bytes kContent = read_file("/dev/stdin", kMaxSettingsBytes);
  return kContent;
}

}  // namespace

std::string read_settings_file(const std::filesystem::path& path) {
  std::string text(text_of(path == "-" ? standard_input() : read_file(path, kMaxSettingsBytes)));
  // Windows PowerShell's ">" writes UTF-16, and says so in the first two bytes.
  const bool is_utf16 = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff");
  return is_utf16 ? utf8_from_utf16(std::move(text), path) : text;
}

SettingValue parse_toml(std::string_view text, const std::string& source) {
  if (text.size() > kMaxSettingsBytes) {
    throw InputError(fmt::format("{} is larger than the limit of 1 MiB", source));
  }
  if (text.find('\0') != std::string_view::npos) {
    throw InputError(fmt::format("{}: this is not UTF-8 text; save the file as UTF-8", source));
  }
  if (const std::optional<int> line = line_with_too_many_points(text)) {
    throw InputError(
        fmt::format("{}:{}: too many dotted keys or numbers; a file may hold {} points outside "
                    "lines that start with #",
                    source, *line, kMaxPoints));
  }
  try {
    return value_of(toml::parse(text), {source}, 0);
  } catch (const toml::parse_error& error) {
    refuse_syntax(error, text, {source});
  }
}

SettingValue parse_override(std::string_view key_and_value) {
  const std::string origin = "--set " + excerpt(key_and_value);
  const std::size_t equals = key_and_value.find('=');
  std::string_view key = without_spaces(key_and_value.substr(0, equals));
  if (equals == std::string_view::npos || std::ranges::count(key, '.') > kMaxSettingsDepth) {
    throw InputError(origin + ": write KEY=VALUE, such as --set seed=2");
  }
  if (!is_utf8(key_and_value)) throw InputError(origin + ": this is not UTF-8 text");

  const std::string typed(without_spaces(key_and_value.substr(equals + 1)));
  SettingValue value{.kind = SettingValue::Kind::text, .origin = origin, .text = typed};
  if (const auto table = as_lone_value(typed)) {
    value = value_of(*table->get("value"), {origin, false}, 0);
  }
  value.typed = typed;
  for (std::size_t point = 0; point != std::string_view::npos; key = key.substr(0, point)) {
    point = key.rfind('.');
    value.name = key_name(key.substr(point + 1));
    SettingValue table{.origin = origin, .partial = true};
    table.items.push_back(std::move(value));
    value = std::move(table);
  }
  return value;
}

std::string toml_text(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      quoted += fmt::format("\\u{:04X}", code);
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

std::string toml_real(double value) {
  const std::string shortest = fmt::format("{}", value);
  const bool looks_whole = shortest.find_first_not_of("-0123456789") == std::string::npos;
  return looks_whole ? shortest + ".0" : shortest;
}

bool is_utf8(std::string_view text) {
  std::string quoted = toml_text(text);
  std::ranges::replace(quoted, '.', ' ');
  return as_lone_value(quoted).has_value();
}

}  // namespace rollq

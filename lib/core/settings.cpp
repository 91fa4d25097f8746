#include "lib/core/settings.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/setting_hints.h"

namespace rollq {
namespace {

std::string table_of(const SettingKey& key) {
  const std::size_t point = key.name.rfind('.');
  return point == std::string::npos ? "" : key.name.substr(0, point);
}

std::string short_name(const SettingKey& key) { return key.name.substr(key.name.rfind('.') + 1); }

/// "in [train], as train.lr"
std::string home_of(const SettingKey& key) {
  const std::string table = table_of(key);
  if (table.empty()) return "at the top of the file, before any table";
  return fmt::format("in [{}], as {}", table, key.name);
}

std::string manual_row(const SettingKey& key) {
  const std::string value = key.field.write();
  std::string fallback = value.empty() ? "none" : fmt::format("`{}`", value);
  if (!key.default_note.empty()) fallback = fmt::format(fmt::runtime(key.default_note), fallback);
  const char* resume = key.on_resume == OnResume::fixed ? "fixed" : "may change";
  if (key.on_resume == OnResume::ignored) resume = "ignored";
  return fmt::format("| `{}` | {} | {} | {} | {} |\n", key.name, fallback, key.field.takes, resume,
                     key.help);
}

}  // namespace

SettingKey& SettingKeys::add(const std::string& name, Field field, OnResume on_resume,
                             std::string help) {
  return keys_.emplace_back(
      SettingKey{prefix_ + name, std::move(field), on_resume, std::move(help)});
}

const SettingKey* SettingKeys::find(const std::string& name) const {
  const auto found = std::ranges::find(keys_, name, &SettingKey::name);
  return found == keys_.end() ? nullptr : &*found;
}

bool SettingKeys::has_table(const std::string& name) const {
  return std::ranges::any_of(keys_,
                             [&](const auto& key) { return key.name.starts_with(name + "."); });
}

std::string SettingKeys::value(const std::string& name) const {
  const SettingKey* key = find(name);
  if (key == nullptr) throw std::out_of_range("no key is named " + name);
  return key->field.write();
}

void SettingKeys::read_table(const SettingValue& table, const std::string& prefix) {
  for (const SettingValue& member : table.items) {
    const std::string name = prefix + member.name;
    if (const SettingKey* key = find(name)) {
      if (!key->barred.empty()) {
        throw InputError(fmt::format("{}: {} {}", member.origin, name, key->barred));
      }
      key->field.read(member, name);
      for (const SettingValue& part : member.items) origins_[name + "." + part.name] = part.origin;
    } else if (!has_table(name)) {
      refuse_unknown(member, prefix);
    } else if (member.kind == SettingValue::Kind::table) {
      read_table(member, name + ".");
    } else {
      const auto first = std::ranges::find(keys_, name, table_of);
      refuse_value(member, name, "a table of keys",
                   fmt::format("write [{}] on a line of its own, or a key such as {}", name,
                               first == keys_.end() ? name + ".KEY" : first->name));
    }
    origins_[name] = member.origin;
  }
}

void SettingKeys::refuse_unknown(const SettingValue& value, const std::string& prefix) const {
  const bool is_table = value.kind == SettingValue::Kind::table;
  const std::string start = fmt::format("{}: unknown {} '{}{}'", value.origin,
                                        is_table ? "table" : "key", prefix, excerpt(value.name));
  const NameHint hint = hint_for_name(value.name);
  if (const SettingKey* key = find(std::string(hint.key)); key != nullptr && key->barred.empty()) {
    if (!hint.advice.empty()) throw InputError(fmt::format("{}; {}", start, hint.advice));
    throw InputError(fmt::format("{}; write {}, which is {} under [{}]", start, key->name,
                                 short_name(*key), table_of(*key)));
  }
  std::vector<std::string> homes;
  std::vector<std::string> neighbours;
  for (const SettingKey& key : keys_) {
    if (!key.barred.empty()) continue;
    if (short_name(key) == value.name) homes.push_back(home_of(key));
    if (!key.name.starts_with(prefix)) continue;
    const std::string rest = key.name.substr(prefix.size());
    const std::string neighbour = rest.substr(0, rest.find('.'));
    if (neighbours.empty() || neighbours.back() != neighbour) neighbours.push_back(neighbour);
  }
  if (homes.empty()) throw InputError(start + "; " + suggest(value.name, neighbours));
  throw InputError(fmt::format("{}; {} belongs {}", start, value.name, fmt::join(homes, ", or ")));
}

std::string SettingKeys::toml() const {
  std::string text;
  std::string table;
  for (const SettingKey& key : keys_) {
    const std::string written = key.field.write();
    if (written.empty() || !key.barred.empty()) continue;
    if (table_of(key) != table) {
      table = table_of(key);
      text += fmt::format("\n[{}]\n", table);
    }
    text += fmt::format("{} = {}\n", short_name(key), written);
  }
  return text;
}

std::string SettingKeys::manual() const {
  std::string text;
  std::optional<std::string> table;
  for (const SettingKey& key : keys_) {
    if (table_of(key) != table) {
      table = table_of(key);
      text += table->empty() ? "\n### Before any table\n" : fmt::format("\n### `[{}]`\n", *table);
      text += "\n| key | default | takes | on resume | meaning |\n|---|---|---|---|---|\n";
    }
    text += manual_row(key);
  }
  return text;
}

void check_fixed_keys(const SettingKeys& before, const SettingKeys& now) {
  std::string changes;
  std::vector<std::string> free;
  for (const SettingKey& key : before.all()) {
    if (key.on_resume == OnResume::free && key.barred.empty()) free.push_back(key.name);
    if (key.on_resume != OnResume::fixed) continue;
    const std::string was = key.field.write();
    const std::string is = now.value(key.name);
    if (was != is) changes += fmt::format("  {} was {} and is now {}\n", key.name, was, is);
  }
  if (changes.empty()) return;
  throw InputError(fmt::format(
      "a resumed run cannot change these keys:\n{}Put them back, or start a new run. The keys that "
      "may change are: {}",
      changes, fmt::join(free, ", ")));
}

}  // namespace rollq

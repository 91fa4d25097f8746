#include "lib/datasets/cell.h"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <cmath>
#include <cstring>

#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/core/text.h"

namespace rollq::logs {
namespace {

constexpr std::size_t kDeepestList = 24;
constexpr std::string_view kDigits = "0123456789";

/// Enough for the largest cell with each of its numbers in a list of its own.
constexpr std::size_t kMaxMarks = 3 * kLargestCell;

[[noreturn]] void refuse_long_cell() {
  throw BadCell(fmt::format("it has over {} numbers for one step, which is the limit",
                            with_commas(kLargestCell)));
}

bool is_any_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return std::ranges::equal(text, word, {}, [](unsigned char c) { return std::tolower(c); });
  });
}

template <class Number>
std::optional<Number> whole_text_as(std::string_view text) {
  Number number{};
  const char* const end = std::to_address(text.end());
  const auto [stop, error] = std::from_chars(std::to_address(text.begin()), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

std::optional<double> plain_number(std::string_view text) {
  constexpr std::string_view kMinusSign = "\u2212";
  if (const auto number = whole_text_as<double>(text.substr(text.starts_with('+') ? 1 : 0))) {
    return number;
  }
  if (text.starts_with(kMinusSign)) {
    return whole_text_as<double>("-" + std::string(text.substr(kMinusSign.size())));
  }
  if (is_any_of(text, {"true", "yes"})) return 1;
  if (is_any_of(text, {"false", "no"})) return 0;
  return std::nullopt;
}

bool is_integer_text(std::string_view text) {
  return text.find_first_not_of("+-0123456789") == std::string_view::npos;
}

/// As 1,234 or -12,345,678.9 are by commas.
bool is_grouped_by(std::string_view text, char mark) {
  text.remove_prefix(std::min(text.find_first_not_of("+-"), text.size()));
  std::size_t at = text.find_first_not_of(kDigits);
  if (at == 0 || at > 3 || text.front() == '0' || text[at] != mark) return false;
  while (at < text.size() && text[at] == mark) {
    if (std::min(text.find_first_not_of(kDigits, at + 1), text.size()) != at + 4) return false;
    at += 4;
  }
  return text.find(mark, at) == std::string_view::npos;
}

/// As "0,1 1,5" does, whose commas may be decimal marks.
bool mixes_separators(std::string_view list) {
  bool has_comma = false;
  bool has_space = false;
  for (std::size_t at = 1; at + 1 < list.size(); ++at) {
    if ((list[at] != ',' && list[at] != ' ') || !holds(kDigits, list[at - 1])) continue;
    const std::size_t next = list.find_first_not_of(" -", at + 1);
    if (next == std::string_view::npos || !holds(kDigits, list[next])) continue;
    (list[at] == ',' ? has_comma : has_space) = true;
  }
  return has_comma && has_space;
}

/// "1 250,5" without what groups its thousands. Empty unless it is so grouped.
std::string ungrouped(std::string_view text) {
  constexpr std::array<std::string_view, 6> kGroupMarks = {" ",      "\u00a0", "\u202f",
                                                           "\u2009", "'",      "\u2019"};
  const std::size_t first = text.find_first_of(kDigits);
  const std::size_t end = text.find_first_not_of(kDigits, first);
  if (end == std::string_view::npos || text[end] == '.' || text[end] == ',') return "";
  for (const std::string_view mark : kGroupMarks) {
    if (!text.substr(end).starts_with(mark)) continue;
    std::string plain(text);
    for (std::size_t at = 0; (at = plain.find(mark, at)) != std::string::npos;) {
      plain.replace(at, mark.size(), "_");
    }
    if (!is_grouped_by(std::string_view(plain).substr(first), '_')) return "";
    std::erase(plain, '_');
    std::string with_point = plain;
    std::ranges::replace(with_point, ',', '.');
    return plain_number(with_point) ? plain : "";
  }
  return "";
}

/// Makes a tree of a ragged cell's marks.
class MarkReader {
 public:
  explicit MarkReader(const Cell& cell) : cell_(cell) {}

  Space read() {
    const bool is_object = cell_.marks[mark_++].kind == Cell::Mark::Kind::object;
    Space space{.kind = is_object ? Space::Kind::dict : Space::Kind::tuple, .inferred = true};
    std::string name;
    const auto add = [&](Space member) {
      member.name = std::exchange(name, "");
      member.inferred = true;
      space.members.push_back(std::move(member));
    };
    while (true) {
      const Cell::Mark& next = cell_.marks[mark_];
      for (; number_ < next.at; ++number_) add(Space::box({}));
      if (next.kind == Cell::Mark::Kind::end) break;
      if (next.kind == Cell::Mark::Kind::member) {
        name = cell_.keys[key_++];
        ++mark_;
      } else {
        add(read());
      }
    }
    ++mark_;
    return is_object ? space : as_grid(std::move(space));
  }

 private:
  static Space as_grid(Space list) {
    Shape shape = list.members.empty() ? Shape() : list.members.front().shape;
    const auto is_alike = [&](const Space& item) {
      return !item.has_members() && item.shape == shape;
    };
    if (!std::ranges::all_of(list.members, is_alike)) return list;
    shape.insert(shape.begin(), std::ssize(list.members));
    return Space::box(std::move(shape));
  }

  const Cell& cell_;
  std::size_t mark_ = 0;
  std::size_t key_ = 0;
  std::size_t number_ = 0;
};

}  // namespace

void Cell::clear() {
  numbers.clear();
  shape.clear();
  integers = true;
  is_ragged = false;
  marks.clear();
  keys.clear();
}

Space Cell::space() const {
  Space space = is_ragged ? MarkReader(*this).read() : Space::box(shape);
  space.inferred = true;
  return space;
}

void Cell::add_outline(std::vector<std::int64_t>& outline) const {
  outline.push_back(-1);
  if (!is_ragged) {
    outline.insert(outline.end(), shape.begin(), shape.end());
    return;
  }
  for (const Mark& mark : marks) {
    outline.push_back(-2 - static_cast<std::int64_t>(mark.kind) - 4 * std::int64_t{mark.at});
  }
  for (const std::string& key : keys) {
    outline.push_back(static_cast<std::int64_t>(std::hash<std::string>()(key)));
  }
}

void Nesting::mark(Cell::Mark::Kind kind) {
  if (cell_.marks.size() == kMaxMarks) refuse_long_cell();
  cell_.marks.push_back({kind, true, static_cast<std::uint32_t>(cell_.numbers.size())});
}

void Nesting::open(Cell::Mark::Kind kind) {
  if (depth() == kDeepestList) throw BadCell("its lists are nested too deeply");
  if (counts_.empty() && !(cell_.marks.empty() && cell_.numbers.empty())) {
    throw BadCell("its brackets do not match");
  }
  cell_.is_ragged |=
      kind == Cell::Mark::Kind::object || (depth_of_numbers_ && depth() >= *depth_of_numbers_);
  mark(kind);
  if (!counts_.empty()) ++counts_.back();
  counts_.push_back(0);
  if (cell_.shape.size() < depth()) cell_.shape.push_back(-1);
}

void Nesting::name(std::string_view key) {
  mark(Cell::Mark::Kind::member);
  cell_.keys.emplace_back(key);
}

void Nesting::close() {
  if (counts_.empty()) throw BadCell("its brackets do not match");
  std::int64_t& extent = cell_.shape[depth() - 1];
  cell_.is_ragged |= extent >= 0 && extent != counts_.back();
  extent = counts_.back();
  counts_.pop_back();
  mark(Cell::Mark::Kind::end);
}

void Nesting::add(double number, bool is_integer) {
  if (counts_.empty() && !(cell_.marks.empty() && cell_.numbers.empty())) {
    throw BadCell("its brackets do not match");
  }
  cell_.is_ragged |= depth() != cell_.shape.size();
  depth_of_numbers_ = depth();
  if (!counts_.empty()) ++counts_.back();
  if (cell_.numbers.size() == kLargestCell) refuse_long_cell();
  cell_.numbers.push_back(number);
  cell_.integers &= is_integer;
  if (!cell_.marks.empty()) cell_.marks.back().integers &= is_integer;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::array<std::string_view, 7> kSpaces = {" ",      "\t",     "\n",    "\u202f",
                                                       "\u00a0", "\u200b", "\ufeff"};
  const auto is_plain = [](char letter) { return letter > ' ' && letter < '\x7f'; };
  for (std::size_t before = 0; before != text.size() && !text.empty();) {
    if (is_plain(text.front()) && is_plain(text.back())) break;
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

bool stands_for_nothing(std::string_view text) {
  return is_any_of(text, {"", "na", "n/a", "#n/a", "<na>", "null", "none"});
}

std::string in_quotes(std::string_view text) {
  return fmt::format("'{}'", printable(shortened(text, 60)));
}

bool NumberText::read(std::string_view text, std::int64_t line, Count count, Cell& cell) {
  text = trimmed(text);
  if (stands_for_nothing(text)) return false;
  Nesting nesting(cell);
  if (const std::optional<double> alone = number(text, line)) {
    nesting.add(*alone, is_integer_text(text));
    return true;
  }
  if (is_one_number(text, count)) return read(ungrouped(text), line, count, cell);
  refuse_bracketed_number(text);
  const bool has_brackets = text.find_first_of("[(") != std::string_view::npos;
  if (!has_brackets) nesting.open();
  read_list(text, line, nesting);
  if (!has_brackets) nesting.close();
  if (nesting.depth() > 0) throw BadCell("its brackets do not match");
  if (cell.numbers.size() == 1 && !has_brackets) {
    throw BadCell(fmt::format("{} is not a number", in_quotes(text)));
  }
  return true;
}

bool NumberText::is_one_number(std::string_view text, Count count) const {
  if (ungrouped(text).empty()) return false;
  // Nothing but a plain space parts the items of a list.
  if (!holds(text, ' ') || holds(text, ',')) return true;
  if (count != Count::unknown) return count == Count::one;
  if (stated_ != DecimalMark::automatic) return true;
  throw BadCell(fmt::format(
      R"({} may be one number or a list; if spaces group thousands, set data.decimal to "point" or )"
      R"("comma", and otherwise write lists in square brackets)",
      in_quotes(text)));
}

std::optional<double> NumberText::number(std::string_view text, std::int64_t line) {
  const std::size_t last = text.find_last_of(".,");
  if (last == std::string_view::npos) return plain_number(text);
  const bool infers = stated_ == DecimalMark::automatic;
  const char mark = (infers ? text[last] == ',' : stated_ == DecimalMark::comma) ? ',' : '.';
  const char other = mark == ',' ? '.' : ',';
  if (holds(text, other) && !is_grouped_by(text, other)) return std::nullopt;
  std::string plain;
  if (mark == ',' || holds(text, ',')) {
    plain = text;
    std::erase(plain, other);
    std::ranges::replace(plain, ',', '.');
  }
  const std::optional<double> value = plain_number(plain.empty() ? text : plain);
  if (value && infers) note_mark(mark, text, line);
  return value;
}

void NumberText::refuse_bracketed_number(std::string_view text) const {
  if (!text.starts_with('(') || !text.ends_with(')') || text.ends_with(",)")) return;
  std::string inside(text.substr(1, text.size() - 2));
  if (delimiter_ != ',') std::ranges::replace(inside, ',', '.');
  if (!plain_number(inside)) return;
  throw BadCell(fmt::format(
      "{} may be a negative number or a list; write it with a minus sign, or in square brackets",
      in_quotes(text)));
}

void NumberText::read_list(std::string_view text, std::int64_t line, Nesting& nesting) {
  // Where semicolons part the items, commas are decimal marks.
  const bool by_semicolons = holds(text, ';');
  if (!by_semicolons && mixes_separators(text)) {
    throw BadCell(fmt::format(
        "the commas in {} may be decimal marks; part its numbers by semicolons", in_quotes(text)));
  }
  const std::string_view stops = by_semicolons ? "[]() \t\n;" : "[]() \t\n,";
  // For each bracket that is open, whether it starts a list and not a call such as array(...).
  std::vector<bool> is_list;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t end = std::min(text.find_first_of(stops, at), text.size());
    std::string_view word = text.substr(at, end - at);
    const std::size_t item_end = by_semicolons ? text.find_first_of("[]();", at) : end;
    const std::string grouped = ungrouped(trimmed(text.substr(at, item_end - at)));
    if (!grouped.empty()) {
      word = grouped;
      end = std::min(item_end, text.size());
    }
    const char stop = end < text.size() ? text[end] : ' ';
    const bool is_call = stop == '(' && (word == "array" || word == "tensor" ||
                                         word.starts_with("np.") || word.starts_with("numpy."));
    if (word == "...") throw BadCell("the list was printed with ... for its middle, which is lost");
    if (!word.empty() && !is_call && !word.starts_with("dtype=")) {
      const auto item = by_semicolons ? number(word, line) : plain_number(word);
      if (!item) throw BadCell(fmt::format("{} is not a number", in_quotes(word)));
      nesting.add(*item, is_integer_text(word));
    }
    if (stop == '[' || stop == '(') {
      is_list.push_back(!is_call);
      if (!is_call) nesting.open();
    } else if (stop == ']' || stop == ')') {
      if (is_list.empty() || is_list.back()) nesting.close();
      if (!is_list.empty()) is_list.pop_back();
    }
    at = end + 1;
  }
}

void NumberText::note_mark(char mark, std::string_view text, std::int64_t line) {
  if (mark_ == 0) {
    mark_ = mark;
    example_ = text;
    example_line_ = line;
  }
  if (mark != mark_) {
    throw BadCell(fmt::format(
        R"({} has another decimal mark than {} in line {}; if one of them groups thousands, set )"
        R"(data.decimal to the file's mark, "point" or "comma")",
        in_quotes(text), in_quotes(example_), example_line_));
  }
  if (is_certain_) return;
  if (mark == '.') {
    is_certain_ = delimiter_ != ';' || !is_grouped_by(text, mark);
  } else {
    // In a file that is parted by commas, "1,2" could be a list as well.
    const bool may_be_list = delimiter_ == ',' && text.size() - text.find(',') <= 3;
    is_certain_ = !may_be_list && !is_grouped_by(text, mark);
  }
}

void NumberText::require_certainty(const std::string& file) const {
  if (mark_ == 0 || is_certain_) return;
  throw InputError(fmt::format(
      R"({}:{}: no number in the file shows whether the '{}' in {} is a decimal mark; set )"
      R"(data.decimal to "point" or "comma")",
      file, example_line_, mark_, in_quotes(example_)));
}

std::int64_t id_of(std::int64_t number) {
  return number >= 0 ? number : id_of(std::string_view(std::to_string(number)));
}

std::int64_t id_of(std::string_view text) {
  text = trimmed(text);
  // A table turns a column of whole numbers into 7.0 or 7,00 easily.
  const std::size_t mark = text.find_first_of(".,");
  const bool has_zeros_only = mark != std::string_view::npos && text.size() - mark != 4 &&
                              text.find_first_not_of('0', mark + 1) == std::string_view::npos;
  const auto whole = whole_text_as<std::int64_t>(has_zeros_only ? text.substr(0, mark) : text);
  if (whole && *whole >= 0) return *whole;
  if (mark == 1 &&
      (text.find("E+") != std::string_view::npos || text.find("e+") != std::string_view::npos)) {
    std::string plain(text);
    plain[mark] = '.';
    if (const std::optional<double> rounded = plain_number(plain)) return id_of(*rounded);
  }
  std::int64_t hash = 0;
  std::memcpy(&hash, sha256(bytes_of(text)).data(), sizeof hash);
  return hash & INT64_MAX;
}

std::int64_t id_of(double number) {
  if (!std::isfinite(number)) throw BadCell(fmt::format("{} is no id", number));
  if (std::abs(number) >= 0x1p53) {
    throw BadCell(fmt::format(
        "the id {} was rounded when it was saved, so it may be another's too; save ids as integers "
        "or as text",
        number));
  }
  if (number == std::trunc(number)) return id_of(static_cast<std::int64_t>(number));
  return id_of(std::string_view(fmt::format("{}", number)));
}

}  // namespace rollq::logs

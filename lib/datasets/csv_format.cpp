// A header, and then one step a row.
#include <csv.h>
#include <fmt/format.h>

#include "lib/core/error.h"
#include "lib/core/text.h"
#include "lib/datasets/formats.h"

namespace rollq::logs {
namespace {

constexpr std::int64_t kLastHeaderLine = 50;
constexpr std::size_t kMaxCsvColumns = 200'000;

/// Makes rows of lines. A row takes several lines if a cell in quotes does.
class CsvRows {
 public:
  explicit CsvRows(char delimiter) {
    csv_init(&parser_, CSV_STRICT_FINI | CSV_REPALL_NL);
    csv_set_delim(&parser_, static_cast<unsigned char>(delimiter));
    csv_set_space_func(&parser_, [](unsigned char letter) { return letter == ' ' ? 1 : 0; });
    csv_set_blk_size(&parser_, std::size_t{1} << 16);
  }
  CsvRows(const CsvRows&) = delete;
  CsvRows& operator=(const CsvRows&) = delete;
  ~CsvRows() { csv_free(&parser_); }

  /// `text` ends no later than its line. Returns whether a row is now whole.
  bool add(std::string_view text) {
    if (std::exchange(is_whole_, false)) count_ = 0;
    if (csv_parse(&parser_, text.data(), text.size(), on_cell, on_row, this) != text.size()) {
      throw std::bad_alloc();
    }
    return is_whole_;
  }

  /// Cells past kMaxCsvColumns are not kept.
  std::span<const std::string> cells() const { return {cells_.data(), count_}; }

 private:
  static void on_cell(void* text, std::size_t size, void* self) {
    auto& rows = *static_cast<CsvRows*>(self);
    if (rows.count_ > kMaxCsvColumns) return;
    if (rows.count_ == rows.cells_.size()) rows.cells_.emplace_back();
    rows.cells_[rows.count_++] = std::string_view(static_cast<const char*>(text), size);
  }
  static void on_row(int /*mark*/, void* self) { static_cast<CsvRows*>(self)->is_whole_ = true; }

  csv_parser parser_{};
  std::vector<std::string> cells_;
  std::size_t count_ = 0;
  bool is_whole_ = false;
};

bool is_blank(std::span<const std::string> cells) {
  return std::ranges::all_of(cells, [](const std::string& cell) { return trimmed(cell).empty(); });
}

struct CsvHeader {
  ColumnMap columns;
  char delimiter = ',';
  std::int64_t line = 1;

  /// The one that comes nearest to a header has the most telling problem.
  auto merit() const {
    return std::tuple(columns.problem().empty(), columns.parts_found(), columns.names().size());
  }
};

/// The first line that names the columns, with whichever delimiter makes it do so.
CsvHeader find_header(const LogText& text, const DataSettings& settings) {
  CsvHeader best{ColumnMap({}, settings)};
  std::string_view rest = text.peek();
  for (std::int64_t line = 1; line <= kLastHeaderLine && !rest.empty(); ++line) {
    const std::string_view candidate = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(candidate.size() + 1, rest.size()));
    for (const char delimiter : {',', ';', '\t', '|'}) {
      CsvRows rows(delimiter);
      rows.add(candidate);
      rows.add("\n");
      CsvHeader header{ColumnMap({rows.cells().begin(), rows.cells().end()}, settings), delimiter,
                       line};
      if (header.merit() > best.merit()) best = std::move(header);
    }
    if (best.columns.problem().empty()) return best;
  }
  throw InputError(fmt::format("{}:{}: read as a CSV file's header: {}", text.name(), best.line,
                               best.columns.problem()));
}

class CsvFile final : public StepCells {
 public:
  CsvFile(LogText& text, StepReader& steps)
      : text_(text),
        steps_(steps),
        header_(find_header(text, steps.settings())),
        rows_(header_.delimiter),
        numbers_(steps.settings().decimal, header_.delimiter) {}

  void read_all() {
    for (std::string_view block = text_.next(); !block.empty(); block = text_.next()) {
      while (!block.empty()) {
        const std::size_t size = std::min(block.find('\n'), block.size() - 1) + 1;
        add(block.substr(0, size));
        block.remove_prefix(size);
      }
    }
    add("\n");
    if (row_size_ > 0) refuse("a quotation mark opens a cell here, and none closes it");
    numbers_.require_certainty(text_.name());
  }

  bool read(std::size_t column, Count count, Cell& cell) override {
    return numbers_.read(rows_.cells()[column], row_line_, count, cell);
  }

  std::optional<std::int64_t> id(std::size_t column) override {
    const std::string_view text = trimmed(rows_.cells()[column]);
    return stands_for_nothing(text) ? std::nullopt : std::optional(id_of(text));
  }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    throw InputError(fmt::format("{}:{}: {}", text_.name(), row_line_, why));
  }

  /// A line, or a part of one.
  void add(std::string_view piece) {
    if (row_size_ == 0) row_line_ = line_;
    if (piece.ends_with('\n')) ++line_;
    if (row_line_ < header_.line) return pass_title(piece);
    row_size_ += piece.size();
    if (row_size_ > kLongestRecord) {
      refuse(fmt::format("the row is over {} MiB; is a quotation mark left open?",
                         kLongestRecord >> 20));
    }
    if (!rows_.add(piece)) return;
    row_size_ = 0;
    if (row_line_ > header_.line) take_row(rows_.cells());
  }

  void pass_title(std::string_view line) {
    const bool says_nothing = line.find_first_not_of(",;|\t \n") == std::string_view::npos ||
                              line.substr(0, 5).find("sep=") != std::string_view::npos;
    if (says_nothing || std::exchange(has_title_, true)) return;
    steps_.log().notes.push_back(fmt::format("{}: left out what is above the header in line {}",
                                             text_.name(), header_.line));
  }

  void take_row(std::span<const std::string> cells) {
    const std::span<const std::string> names = header_.columns.names();
    // Files that were joined repeat their header.
    if (is_blank(cells) || std::ranges::equal(cells, names, {}, trimmed, trimmed)) return;
    const std::size_t shared = std::min(cells.size(), names.size());
    if (!is_blank(names.subspan(shared))) {
      refuse(fmt::format("the row ends before the column {}, with {} of the header's {}",
                         in_quotes(names[shared]), counted(std::ssize(cells), "cell"),
                         names.size()));
    }
    std::size_t named = shared;
    while (trimmed(names[named - 1]).empty()) --named;
    if (!is_blank(cells.subspan(named))) {
      refuse(
          fmt::format("the row goes on after the last column, {}; a cell with '{}' in it needs "
                      "quotation marks",
                      in_quotes(names[named - 1]), header_.delimiter));
    }
    steps_.add(*this, header_.columns, row_line_);
  }

  LogText& text_;
  StepReader& steps_;
  CsvHeader header_;
  CsvRows rows_;
  NumberText numbers_;
  std::int64_t line_ = 1;
  std::int64_t row_line_ = 1;
  std::size_t row_size_ = 0;
  bool has_title_ = false;
};

}  // namespace

void read_csv(LogText& text, StepReader& steps) { CsvFile(text, steps).read_all(); }

}  // namespace rollq::logs

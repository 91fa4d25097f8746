// What one column holds for one step, and how text becomes numbers.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "lib/core/columns.h"
#include "lib/job/data_settings.h"

namespace rollq::logs {

/// Says what is wrong with a cell. Whoever knows its place turns it into an InputError.
class BadCell : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The most numbers in an observation.
constexpr std::size_t kLargestCell = kLargestSpace;

/// Truth values count as 0 and 1.
struct Cell {
  /// Where a list or object starts or ends, or a member of an object starts.
  struct Mark {
    enum class Kind : std::uint8_t { list, object, member, end };

    Kind kind = Kind::list;
    /// All numbers up to the next mark were written as integers.
    bool integers = true;
    /// How many numbers come before it.
    std::uint32_t at = 0;
  };

  std::vector<double> numbers;
  /// The shape of a grid. Empty for a number that stands alone.
  Shape shape;
  /// All were written as integers.
  bool integers = true;
  /// It has an object, or lists that differ in length or depth, as a Tuple's value may.
  bool is_ragged = false;
  std::vector<Mark> marks;
  /// One for each mark of a member.
  std::vector<std::string> keys;

  void clear();

  /// Boxes without bounds, in Tuples and Dicts if it is ragged.
  Space space() const;

  /// Appends what differs between two cells if their spaces do.
  void add_outline(std::vector<std::int64_t>& outline) const;
};

/// Follows the lists of a nested value, to learn its shape.
class Nesting {
 public:
  explicit Nesting(Cell& cell) : cell_(cell) {}

  void open(Cell::Mark::Kind kind = Cell::Mark::Kind::list);
  /// The next number or list is that member of the open object.
  void name(std::string_view key);
  void close();
  void add(double number, bool is_integer);
  std::size_t depth() const { return counts_.size(); }

 private:
  void mark(Cell::Mark::Kind kind);

  Cell& cell_;
  std::vector<std::int64_t> counts_;
  std::optional<std::size_t> depth_of_numbers_;
};

/// How many numbers a column is known to hold in a cell. It says whether "1 250" is one or two.
enum class Count : std::uint8_t { unknown, one, several };

/// Without the spaces, plain or not, at its ends.
std::string_view trimmed(std::string_view text);

/// Whether it is empty, or one of the words that tables have for a missing value.
bool stands_for_nothing(std::string_view text);

/// For a message.
std::string in_quotes(std::string_view text);

/// Reads the texts of one file, and makes sure that all of them use one decimal mark.
class NumberText {
 public:
  /// `delimiter` is that of a CSV file's cells.
  explicit NumberText(DecimalMark mark = DecimalMark::point, char delimiter = ',')
      : stated_(mark), delimiter_(delimiter) {}

  /// A number, a truth value, or a list as JSON, Python or NumPy print it. False if the text stands
  /// for a missing value. Throws BadCell.
  bool read(std::string_view text, std::int64_t line, Count count, Cell& cell);

  /// The value of a number that stands alone; empty if the text is none. Throws BadCell.
  std::optional<double> number(std::string_view text, std::int64_t line);

  /// Throws InputError if no number has shown whether the mark is a decimal one.
  void require_certainty(const std::string& file) const;

 private:
  /// As accountants write a negative one.
  void refuse_bracketed_number(std::string_view text) const;
  /// Whether `text`, if spaces or apostrophes seem to group its thousands, is one number.
  bool is_one_number(std::string_view text, Count count) const;
  void read_list(std::string_view text, std::int64_t line, Nesting& nesting);
  void note_mark(char mark, std::string_view text, std::int64_t line);

  DecimalMark stated_;
  char delimiter_;
  /// The mark that the file uses, and the first number that had it.
  char mark_ = 0;
  std::string example_;
  std::int64_t example_line_ = 0;
  bool is_certain_ = false;
};

/// What tells an episode or agent from others: a whole number from 0 up as it is, and else a hash.
std::int64_t id_of(std::int64_t number);
std::int64_t id_of(std::string_view text);
/// Throws BadCell if it may have been rounded.
std::int64_t id_of(double number);

}  // namespace rollq::logs

#include "producer/cli/table.h"

#include <sstream>

#include "lib/core/log.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

std::size_t characters_in(const std::string& text) {
  return static_cast<std::size_t>(std::ranges::count_if(
      text, [](char byte) { return (static_cast<unsigned char>(byte) & 0xc0U) != 0x80U; }));
}

}  // namespace

void add_lines(std::vector<TableRow>& rows, const std::string& label, const std::string& text) {
  std::istringstream lines(printable_lines(text));
  std::string first = label;
  for (std::string line; std::getline(lines, line); first.clear()) rows.push_back({first, line});
}

std::string render_table(const std::vector<TableRow>& rows) {
  std::vector<std::size_t> widths;
  for (const TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], characters_in(printable(row[column])));
    }
  }
  std::string text;
  for (const TableRow& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string cell = printable(row[column]);
      line += cell;
      line.append(widths[column] - characters_in(cell) + 2, ' ');
    }
    text += line.erase(line.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace rollq

// Columns of text for a terminal.
#pragma once

#include <string>
#include <vector>

namespace rollq {

using TableRow = std::vector<std::string>;

/// A row for each line of `text`, of which the first has the label. None if it is empty.
void add_lines(std::vector<TableRow>& rows, const std::string& label, const std::string& text);

/// Aligned columns, a line for each row. Control characters in a cell are shown, not obeyed.
std::string render_table(const std::vector<TableRow>& rows);

}  // namespace rollq

// The folder python/, as cmake/EmbedPython.cmake builds it in.
#pragma once

#include <string_view>
#include <vector>

namespace rollq {

struct PythonFile {
  std::string_view path;
  std::string_view text;
};

std::vector<PythonFile> python_files();

}  // namespace rollq

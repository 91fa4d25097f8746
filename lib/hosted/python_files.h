// The folder python/, as cmake/EmbedPython.cmake builds it in.
#pragma once

#include <span>
#include <string_view>

namespace rollq {

struct PythonFile {
  std::string_view path;
  std::string_view text;
};

std::span<const PythonFile> python_files();

}  // namespace rollq

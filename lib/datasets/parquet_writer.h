// Rows as Parquet, with the columns of rllib_lines and a row for each step.
#pragma once

#include <string>

#include "lib/datasets/log_writer.h"
#include "lib/datasets/python_child.h"

namespace rollq {

/// Gives the bytes of one file after another. Use it from one thread that outlives it.
class ParquetWriter {
 public:
  /// Throws InputError, which starts with `subject`, unless Python has the packages.
  explicit ParquetWriter(std::string subject);

  /// The file's next bytes. All parts of a file are of one policy, and one of them has rows.
  Bytes add(const PolicyRows& part, bool whole_episodes);

  /// The file's last bytes.
  Bytes finish();

 private:
  logs::PythonChild python_;
};

}  // namespace rollq

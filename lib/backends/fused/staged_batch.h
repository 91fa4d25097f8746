// The columns that a trainer has been given, checked against its model.
#pragma once

#include <map>
#include <string_view>

#include "lib/model/model_spec.h"

namespace rollq::fused {

class StagedBatch {
 public:
  explicit StagedBatch(const ModelSpec& spec) : spec_(spec) {}

  /// Shares the elements. Throws FormatError, and takes nothing, if a column does not fit.
  void stage(const Columns& batch);

  bool has(std::string_view name) const { return columns_.contains(name); }

  /// Throws FormatError unless the column is staged with at least this many rows.
  template <class T>
  const T* get(std::string_view name, std::size_t rows) const {
    return column(name, rows).as<T>().data();
  }

 private:
  const Column& column(std::string_view name, std::size_t rows) const;

  const ModelSpec& spec_;
  std::map<std::string_view, Column> columns_;
};

}  // namespace rollq::fused

#include "lib/backends/fused/staged_batch.h"

#include <string>

#include "lib/core/error.h"
#include "lib/model/staged.h"

namespace rollq::fused {

void StagedBatch::stage(const Columns& batch) {
  check_staged(spec_, batch);
  for (const std::string_view name : staged::kNames) {
    if (const Column* given = batch.find(name)) columns_[name] = *given;
  }
  if (spec_.input().bytes && batch.find(staged::kObservation) != nullptr) {
    columns_[staged::kObservation] =
        stacked_frames(batch.at(staged::kObservation), batch.at(staged::kFrames));
  }
}

const Column& StagedBatch::column(std::string_view name, std::size_t rows) const {
  const auto found = columns_.find(name);
  if (found == columns_.end()) {
    throw FormatError("no column '" + std::string(name) + "' is staged");
  }
  if (found->second.rows() < rows) {
    throw FormatError("the staged column '" + std::string(name) + "' has " +
                      std::to_string(found->second.rows()) + " rows, and " + std::to_string(rows) +
                      " are needed");
  }
  return found->second;
}

}  // namespace rollq::fused

// Batches' observations, made ready and on their way to a GPU before their update begins.
#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>

#include "lib/model/model_spec.h"

namespace rollq {

/// One thread may add while another takes.
class Prefetcher {
 public:
  /// `upload` is what Trainer::prefetch gave.
  Prefetcher(ModelSpec model, std::function<void(const Column&)> upload)
      : model_(std::move(model)), upload_(std::move(upload)) {}

  void add(const Columns& rows);

  /// What staged_decisions gives, if these very rows were added. Drops those added before them.
  std::optional<Columns> take(const Columns& rows);

 private:
  struct Ready {
    /// A column of the rows, by whose address they are known.
    Column mark;
    Columns staged;
  };

  ModelSpec model_;
  std::function<void(const Column&)> upload_;
  std::mutex mutex_;
  std::deque<Ready> ready_;
};

}  // namespace rollq

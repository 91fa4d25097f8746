// Whether anything has happened to a run that another run of the same job need not repeat.
#pragma once

#include "producer/drivers/batch.h"

namespace rollq {

class Reproducibility {
 public:
  Reproducibility() = default;

  /// From what `save` wrote. Throws FormatError.
  explicit Reproducibility(ByteView saved);

  /// Takes note of what went into that update. `env` is the environment's name.
  void note(std::int64_t update, const std::string& env, const Provenance& provenance);

  /// The first such thing, or nothing.
  const std::string& reason() const { return reason_; }

  Bytes save() const;

 private:
  /// Each part's kind, as it was first seen.
  Platform platform_;
  std::string reason_;
};

}  // namespace rollq

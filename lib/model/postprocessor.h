// A user's postprocess(episode), and its use on a batch.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "lib/core/columns.h"

namespace rollq {

class Postprocessor {
 public:
  virtual ~Postprocessor() = default;

  /// What errors call its file.
  virtual const std::string& name() const = 0;

  /// Whether its file also defines loss(batch, out), which may read anything that it returns.
  virtual bool has_loss() const = 0;

  /// The tensors that the function adds to `episode` or changes: f32 if they are real, and else
  /// i64. `seed` decides its random numbers. Throws InputError with the user's file and line.
  virtual Columns run(const Columns& episode, std::uint64_t seed) = 0;
};

struct EpisodeRows {
  std::size_t begin = 0;
  std::size_t end = 0;
  /// The critic's value of what follows: 0 after a termination, and without a critic.
  float last_value = 0;
};

struct PostprocessOptions {
  std::uint64_t seed = 0;
  /// Gives the advantages, and any value targets, that follow from other rewards for all rows.
  std::function<Columns(std::span<const float> rewards)> estimate;
  /// Whether to refuse a result that no loss reads. A run that has begun with one must go on.
  bool refuses_unread = true;
};

/// `terms` after the function has run on each episode's rows of `terms` and `fixed`, which it may
/// only read. Where it returns a reward, the advantage and value target follow from that, unless it
/// returns them too. Throws InputError unless it gives each row finite numbers, of the same shapes.
Columns postprocess(Postprocessor& function, const Columns& fixed, const Columns& terms,
                    std::span<const EpisodeRows> episodes, const PostprocessOptions& options);

/// `terms` under the names that a trainer reads.
Columns staged_terms(const Columns& terms);

}  // namespace rollq

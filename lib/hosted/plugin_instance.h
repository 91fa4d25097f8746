// One environment of a library that is built on include/rollq_env.h.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "include/rollq_env.h"
#include "lib/core/bytes.h"
#include "lib/core/metrics.h"
#include "schema/common_generated.h"

namespace rollq {

/// Each call throws Error with what the library reports.
class PluginInstance {
 public:
  struct Identity {
    int number = 0;
    std::uint64_t seed = 0;
    std::string folder;
    /// Whether max_episode_steps is left to the library alone.
    bool first_release = false;
  };

  /// What a seat was last shown.
  struct View {
    std::vector<float> observation;
    ByteView observation_bytes;
    Bytes mask;
  };

  PluginInstance(const RollqEnv& library, Identity identity, std::string params);
  PluginInstance(const PluginInstance&) = delete;
  PluginInstance& operator=(const PluginInstance&) = delete;
  ~PluginInstance();

  const Identity& identity() const { return identity_; }
  const std::string& params() const { return params_; }
  const std::vector<wire::SeatT>& seats() const { return seats_; }
  const std::vector<View>& views() const { return views_; }
  const std::vector<RollqTurn>& turns() const { return turns_; }
  /// The metrics of the present episode.
  const Metrics& metrics() const { return metrics_; }

  void reset(std::uint64_t seed);

  /// `actions` has a pointer for each seat. Returns whether the episode goes on.
  bool step(const std::vector<const float*>& actions);

  /// With the parameters, steps and metrics of its episode.
  Bytes save() const;
  static std::unique_ptr<PluginInstance> load(const RollqEnv& library, Identity identity,
                                              ByteView state);

 private:
  void add_seat(const RollqSeat& seat);
  void clear_turns();
  /// Makes rand() and random() draw from its own state, which starts from `seed`.
  void seed_rand(std::uint64_t seed);

  const RollqEnv& library_;
  Identity identity_;
  std::string params_;
  /// 0 for none.
  std::int64_t time_limit_;
  std::int64_t steps_ = 0;
  RollqInstance instance_{};
  void* env_ = nullptr;
  std::vector<wire::SeatT> seats_;
  std::vector<View> views_;
  std::vector<RollqTurn> turns_;
  Metrics metrics_;
  alignas(std::int32_t) std::array<char, 128> rand_state_{};
};

}  // namespace rollq

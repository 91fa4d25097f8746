// Stands in for a slow simulator without using a core, for tests of scale. The task is to answer
// a cue of -1 with action 0 and a cue of 1 with action 1.
#include <thread>

#include "lib/core/clock.h"
#include "lib/env/rules_group.h"

namespace rollq {
namespace {

class Sleep {
 public:
  /// The cue, which stays for the whole episode.
  using State = std::array<double, 1>;

  explicit Sleep(const EnvParams& params) : pause_(from_seconds(params.at("step_ms") / 1000)) {}

  static FlatSpace observation_space() { return symmetric_box({1}); }

  static FlatSpace action_space() { return FlatSpace::discrete(2); }

  static State start(RandomStream& random) { return {random.below(2) == 1 ? 1.0 : -1.0}; }

  void before_group_step() const { std::this_thread::sleep_for(pause_); }

  static Outcome advance(State& state, std::int32_t action) {
    return {(state[0] > 0) == (action == 1) ? 1.0 : 0.0, false};
  }

  static auto observe(const State& state) { return floats(state[0]); }

 private:
  Duration pause_;
};

}  // namespace

Builtin sleep_v0() {
  return builtin<Sleep>(
      "Sleep-v0", 10,
      {{"step_ms", 1, 0, 60'000, false, "Milliseconds that one step of a whole group sleeps."}});
}

}  // namespace rollq

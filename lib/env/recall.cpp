// A task that needs a memory. A cue of -1 or 1 is shown for one step and asked for `delay` steps
// later: action 0 answers -1, and action 1 answers 1. Then comes the next cue.
#include "lib/env/rules_group.h"

namespace rollq {
namespace {

class Recall {
 public:
  /// Steps since the cue, and a fraction whose binary digits are this cue and those to come.
  using State = std::array<double, 2>;

  explicit Recall(const EnvParams& params) : delay_(params.at("delay")) {}

  static FlatSpace observation_space() { return symmetric_box({1, 1}); }

  static FlatSpace action_space() { return FlatSpace::discrete(2); }

  static State start(RandomStream& random) { return {0, random.bits() * 0x1p-32}; }

  Outcome advance(State& state, std::int32_t action) const {
    auto& [steps, cues] = state;
    if (++steps <= delay_) return {};
    const bool is_one = cues >= 0.5;
    // The digit that was used goes to the end, so that an episode may be of any length.
    state = {0, is_one ? 2 * cues - 1 + 0x1p-32 : 2 * cues};
    return {is_one == (action == 1) ? 1.0 : 0.0, false};
  }

  auto observe(const State& state) const {
    const auto [steps, cues] = state;
    const int cue = cues >= 0.5 ? 1 : -1;
    return floats(steps == 0 ? cue : 0, steps == delay_);
  }

 private:
  double delay_;
};

}  // namespace

Builtin recall_v0() {
  return builtin<Recall>("Recall-v0", 100,
                         {{"delay", 9, 1, 10'000, true, "Steps from a cue to the question."}});
}

}  // namespace rollq

// The environment interface: a group of environments that step together.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/core/columns.h"
#include "lib/core/metrics.h"
#include "lib/core/normalizers.h"
#include "lib/core/space.h"

namespace rollq {

struct DeclaredSpaces {
  Space observation;
  Space action;

  bool operator==(const DeclaredSpaces&) const = default;
};

/// One agent's place in an environment. A single-agent environment has one.
struct Seat {
  std::string agent;
  /// A box: an image, or f32 that is flat or [channels, height, width].
  FlatSpace observation;
  FlatSpace action;
  /// The environment gives single frames, and a policy sees the last so many, oldest first. At an
  /// episode's start the first frame stands in for those before it.
  int frame_stack = 1;
  /// Whether its observations come with masks.
  bool masked = false;
  /// What `observation` and `action` follow from. Empty if only those rows are known.
  std::optional<DeclaredSpaces> declared;
  /// True if its observations are known to have passed a normalising wrapper.
  bool normalized = false;
  /// The members of its observations that no model can take, such as text.
  std::vector<std::string> left_out;

  static Seat of(std::string agent, DeclaredSpaces spaces, int frame_stack = 1,
                 bool masked = false);

  /// The spaces that were declared, or else the rows as plain spaces.
  DeclaredSpaces spaces() const;
  /// For a seat whose rows are known to be all that there is to its spaces.
  Seat with_spaces_declared() const;

  /// The elements of a row of floats that belong to images. They travel and are stored as bytes.
  std::size_t pixels_among_floats() const;

  /// Whether one policy can take the rows of both.
  bool has_rows_of(const Seat& other) const;

  bool operator==(const Seat&) const = default;
};

struct EnvSpec {
  std::string id;
  std::vector<Seat> seats;
  /// Whether save and load work.
  bool saves_state = false;
  /// Whether an environment may take a step in which no seat acts, between two episodes.
  bool idles = false;
  /// The statistics of its wrappers, as they were made or as a job is to start with them.
  Normalizers normalizers;
  /// Whether its steps have SeatOutput::unscaled_rewards. Only a group's own spec says so.
  bool scales_rewards = false;
  /// These three are only in a group's own spec too. True if reset_some works.
  bool resets_some = false;
  /// True if only the first episodes after a reset follow from their seeds.
  bool seeds_itself = false;
  /// True if an environment cannot rest while another steps.
  bool is_vector = false;
  /// In a job's description: what showed that an episode depends on more than its seed and actions.
  std::string irreproducible;

  bool operator==(const EnvSpec&) const = default;
};

/// For a user: which members of the observations no model sees. Empty if there are none.
std::string note_of_left_out(const EnvSpec& spec);

/// What one seat learns from a step. Each member has one row for each environment.
struct SeatOutput {
  /// Whether the seat acts next, on its row of `observations`.
  std::vector<std::uint8_t> acts;
  Column observations;
  /// Paid by this step, whoever acted.
  std::vector<float> rewards;
  /// The seat's episode ended by the rules, so nothing follows it.
  std::vector<std::uint8_t> terminated;
  /// It was stopped from outside, as by a time limit. Never set together with `terminated`.
  std::vector<std::uint8_t> truncated;
  /// The true last observation, where `terminated` or `truncated` is set.
  Column final_observations;
  /// The action masks of a masked seat: u8[envs, action.mask_size()], 1 where a choice is legal.
  /// Each part of an acting seat's mask has a legal choice; a final mask may have none.
  Column masks;
  Column final_masks;
  /// `rewards` before they were normalised or clipped for learning. Empty if they were not.
  std::vector<float> unscaled_rewards;

  /// What the step adds to the seat's return.
  float earned(std::size_t env) const {
    return unscaled_rewards.empty() ? rewards[env] : unscaled_rewards[env];
  }
};

struct EnvOutput {
  /// All zeros.
  EnvOutput(const EnvSpec& spec, std::size_t envs);

  std::vector<SeatOutput> seats;
  /// The episode ended, and `acts` and `observations` already belong to the next one.
  std::vector<std::uint8_t> restarted;
  /// It restarted because it crashed or hung, so this step never happened and the episode has no
  /// return. Seats that were playing are `truncated`, with no reward and with the observation that
  /// they last acted on as their final one.
  std::vector<std::uint8_t> interrupted;
  /// It restarted, and the new episode goes on from where the old one ended, as after a lost life.
  std::vector<std::uint8_t> continued;
  /// The metrics of the episode that ended, where `restarted` is set.
  std::vector<Metrics> metrics;
};

struct EnvActions {
  /// All zeros, with every environment stepping.
  EnvActions(const EnvSpec& spec, std::size_t envs);

  /// For each seat, one action for each environment, in the action space's own units.
  std::vector<Column> seats;
  /// An environment with 0 here reports no reward and no ending. A built-in one stays as it is; a
  /// hosted one must not step again before the next reset or load, unless its whole half rests.
  std::vector<std::uint8_t> stepping;
  /// The seed of the episode that follows, should this step end the present one.
  std::vector<std::uint64_t> next_seeds;
};

/// One decision of a policy that is a function. Whatever the function draws follows from `seed`.
struct FunctionTurn {
  std::uint32_t env = 0;
  std::uint32_t seat = 0;
  std::uint64_t seed = 0;
};

/// What something computes with, such as "numpy", and the kind or version of each.
using Platform = std::map<std::string, std::string>;

/// An episode depends on its seed, its actions and the normalizers alone. One thread uses a group
/// at a time. `out` is the same object from call to call, and comes back as the group left it.
/// Failures throw Error.
class EnvGroup {
 public:
  virtual ~EnvGroup() = default;

  virtual const EnvSpec& spec() const = 0;

  /// Starts an episode in every environment, one seed each.
  virtual void reset(std::span<const std::uint64_t> seeds, EnvOutput& out) = 0;

  /// Starts an episode in those with 1 in `chosen`. Needs reset or load to have been called.
  virtual void reset_some(std::span<const std::uint64_t> seeds,
                          std::span<const std::uint8_t> chosen, EnvOutput& out);

  /// Needs reset or load to have been called.
  virtual void step(const EnvActions& actions, EnvOutput& out) = 0;

  /// Sets the actions of seats that act next to what the function of `policy` gives. Only a Python
  /// environment has such functions. Throws Error if one raises, or gives an illegal action.
  virtual void decide(const std::string& policy, std::span<const FunctionTurn> turns,
                      EnvActions& actions);

  /// All that load needs, on a group of the same kind and size, to go on exactly as this one would.
  virtual Columns save() const;

  /// Also restores `acts` and `observations` in `out`. Throws FormatError for a foreign state.
  virtual void load(const Columns& state, EnvOutput& out);

  /// Freezes its wrappers at these statistics. One that has none here, and none of its own, adapts
  /// as it goes. Throws InputError as require_normalizers does.
  virtual void set_normalizers(const Normalizers& normalizers);

  /// The moments of what its wrappers have seen since the last call of this or of set_normalizers.
  virtual Normalizers take_moments() { return {}; }

  /// Gives a hosted group the parameters of the episodes that start from now on.
  virtual void set_params(const std::string& /*params*/) {}

  /// The first fault that it has survived since the last call, or nothing.
  virtual std::string take_fault() { return ""; }

  /// Empty if it gives the same bits on every machine.
  virtual Platform platform() const { return {}; }
};

}  // namespace rollq

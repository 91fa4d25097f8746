// The keys of [env]. docs/configuration.md explains each.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lib/core/bytes.h"
#include "lib/core/space.h"

namespace rollq {

/// In the order of wire::EnvKind.
enum class EnvKind : std::uint8_t { builtin, gymnasium, pettingzoo, rllib, library, command };

struct AtariSettings {
  bool preprocess = true;
  int frame_size = 84;
  int frame_skip = 4;
  int noop_max = 30;
  bool grayscale = true;
  bool clip_rewards = true;
  bool end_on_life_loss = false;
  /// Top, bottom, left and right; or empty.
  std::vector<int> crop;
  std::vector<std::string> actions;
};

struct WrapperSettings {
  /// "file.py:name" or "module:name".
  std::string name;
  /// A JSON object.
  std::string params = "{}";
};

/// The user's files that a hosted environment needs.
struct EnvSource {
  /// A FileBundle that stands alone.
  Bytes sealed;
  std::string hash;
};

struct EnvSettings {
  /// What the key of its kind names; of a command, the program.
  std::string id;
  /// A JSON object. A member may be a schedule.
  std::string params = "{}";
  EnvKind kind = EnvKind::builtin;
  std::vector<std::string> arguments;
  std::vector<std::string> files;
  std::string python;
  std::vector<std::string> requirements;
  std::string callbacks;
  bool vector = false;
  bool save_state = false;
  /// 0 for the environment's own.
  int frame_stack = 0;
  Channels channels = Channels::automatic;
  double unbounded_from = 1e8;
  /// Seconds.
  double timeout = 60;
  double start_timeout = 600;
  AtariSettings atari;
  /// The key evaluation.function, in an evaluation's settings.
  std::string function;

  /// Not keys: where relative paths start on the submitter's machine, and what was found there.
  std::string folder;
  std::shared_ptr<const EnvSource> source;
  /// Not a key either: the job has the first release's defaults. schema/common.fbs says the rest.
  bool first_release = false;

  /// The innermost first.
  std::vector<WrapperSettings> wrappers;
  /// Not a key: a critic takes "state", so the host adds state() to observations that lack it.
  bool shows_state = false;
  /// The key policies.NAME.function of each policy that has one, by NAME. Its host calls them.
  std::map<std::string, std::string> policy_functions;
};

/// Whether it runs users' code, in a process of its own. Only a worker can then tell its EnvSpec.
inline bool is_hosted(const EnvSettings& env) { return env.kind != EnvKind::builtin; }

inline bool is_gymnasium(const EnvSettings& env) { return env.kind == EnvKind::gymnasium; }

inline bool is_python(const EnvSettings& env) {
  return is_gymnasium(env) || env.kind == EnvKind::pettingzoo || env.kind == EnvKind::rllib;
}

/// `params` with each schedule replaced by its value after so many steps.
std::string params_at(const std::string& params, std::int64_t steps);

/// The parameter max_episode_steps, rounded up; 0 unless it is a positive number.
std::int64_t time_limit_in(const std::string& params);

/// A number of steps at which every schedule has reached its end.
constexpr std::int64_t kPastSchedules = INT64_MAX;

}  // namespace rollq

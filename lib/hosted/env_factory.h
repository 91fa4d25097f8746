// Makes any environment that a task names, built in or hosted.
#pragma once

#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "lib/core/error.h"
#include "lib/env/env_group.h"
#include "lib/hosted/random_play.h"
#include "schema/common_generated.h"

namespace rollq {

/// Called several times a second while a host is awaited, saying whether the wait may well be long,
/// as for its start. It may throw to abandon the work; the group is then of no further use.
using Pulse = std::function<void(bool is_long)>;

/// What an environment may ask of whoever runs it. Any member may be empty.
struct EnvContext {
  /// Gets the environment's source, where that is too large to travel inside the request.
  std::function<Bytes(const wire::BlobRefT&)> fetch;
  Pulse pulse;
  /// Its hosts stay warm only while this job lasts.
  std::string job;
  /// If false, a crash or hang throws EnvFault, where it would else interrupt some episodes.
  bool survives_faults = true;
};

/// An environment crashed or hung, and the same work may well succeed with a new one.
class EnvFault : public Error {
 public:
  EnvFault(const std::string& what, bool has_died) : Error(what), has_died_(has_died) {}

  /// True if its process ended, as when something outside has killed it.
  bool has_died() const { return has_died_; }

 private:
  bool has_died_;
};

/// Which of a job's environments a group holds. They decide its instances' numbers and seeds.
struct GroupPlace {
  std::uint64_t seed = 0;
  std::int64_t first_env = 0;
  std::size_t envs = 0;
  /// Unless it is 0, the environments from this one on have other hosts, so either half can rest.
  std::size_t second_half = 0;

  bool operator==(const GroupPlace&) const = default;
};

/// One decision that an evaluation function asks of a policy.
struct PolicyCall {
  /// One row, unfiltered: f32[1, size], or u8[1, frame_stack × channels, height, width].
  const Column& observation;
  /// Empty for a seat without masks.
  std::span<const std::uint8_t> mask;
  /// Zeros at an episode's start. To be replaced by the policy's new memory.
  std::span<float> memory;
  bool greedy = true;
  /// One row of the seat's action column, to be filled in the action space's own units.
  Column& action;
};

struct CallablePolicy {
  std::string name;
  /// The place in EnvSpec::seats of an agent that it plays.
  std::size_t seat = 0;
  /// Floats of memory in one row.
  std::size_t memory = 0;
  std::function<void(const PolicyCall&)> act;
};

struct FunctionRequest {
  std::uint64_t seed = 0;
  int episodes = 0;
  bool greedy = true;
  std::span<const CallablePolicy> policies;
  /// For the environments that the function makes.
  Normalizers normalizers;
};

struct HostingOptions {
  /// The interpreter for a job that names none. Empty for python3 on PATH.
  std::string python;
  /// Hosts share this process's input and output, and their first fault is thrown. At a terminal,
  /// where a debugger may be waiting, they have no time limit.
  bool foreground = false;
  /// An absolute path, where a Gymnasium environment's host is to film its first episode.
  std::string video;
};

class HostPool;

/// Keeps the hosts of finished groups warm for the next. Several threads may use it at once, and it
/// must outlive its groups. Failures throw Error, with the environment's own traceback or output.
class EnvFactory {
 public:
  explicit EnvFactory(HostingOptions options = {});
  ~EnvFactory();

  std::unique_ptr<EnvGroup> make(const wire::EnvironmentT& env, const GroupPlace& place,
                                 const EnvContext& context);

  /// For a hosted group that is kept from task to task: call it before each one after the first.
  static void renew(EnvGroup& group, const EnvContext& context);

  /// For a hosted group: the processor time that its hosts have used since this was last asked.
  static double take_cpu_seconds(EnvGroup& group);

  /// With `env.save_state`, also checks that a saved state goes on as the original does.
  EnvSpec describe(const wire::EnvironmentT& env, std::uint64_t seed, const EnvContext& context);

  /// Describes the environment, with the statistics that a job's normalizers are to start with.
  /// With a `trial`, it also finds EnvSpec::irreproducible.
  EnvSpec describe_for_job(const wire::EnvironmentT& env, std::uint64_t seed,
                           const EnvContext& context, const std::optional<RepeatTrial>& trial);

  /// Runs `env.function`, and returns its metrics.
  Metrics evaluate(const wire::EnvironmentT& env, const FunctionRequest& request,
                   const EnvContext& context);

  /// Has the idle hosts of all other jobs close. It does not wait for them; the destructor does.
  void keep_only(const std::set<std::string>& jobs);

 private:
  std::unique_ptr<EnvGroup> checked_group(const wire::EnvironmentT& env, std::uint64_t seed,
                                          const EnvContext& context);

  std::unique_ptr<HostPool> pool_;
};

}  // namespace rollq

// The hosts of one group. There is one, until it dies and takes all its environments with it. Then
// two take its place, each with half, so that an environment that crashes harms ever fewer others.
#pragma once

#include "lib/core/log.h"
#include "lib/hosted/host_process.h"

namespace rollq {

/// Failures in a row, with no episode finished, after which an environment is given up.
constexpr int kMaxEnvFailures = 8;

/// A run of a group's environments, and their host.
struct Shard {
  std::size_t first = 0;
  std::size_t count = 0;
  /// Null until it is started.
  std::unique_ptr<HostProcess> host;
  /// What the host was last told; empty until it has made its environments.
  std::string params;
  /// Since an episode last finished. A hang counts twice.
  int failures = 0;
  /// Whether the host has been told the set's normalizers.
  bool has_normalizers = false;

  /// What the reply says went wrong, with the paths of the user's files as the user wrote them.
  std::string fault_in(const wire::HostReply& reply) const;
};

class HostSet {
 public:
  HostSet(HostPlan plan, const GroupPlace& place);
  HostSet(const HostSet&) = delete;
  HostSet& operator=(const HostSet&) = delete;
  /// Returns once its hosts, which close side by side, are gone.
  ~HostSet();

  const HostPlan& plan() const { return plan_; }
  const GroupPlace& place() const { return place_; }
  std::vector<Shard>& shards() { return shards_; }

  /// Both accessors need `each` to have been called. The seats are as the first host described
  /// them.
  const EnvSpec& spec() const { return spec_; }
  const std::vector<wire::SeatT>& seats() const { return seats_; }

  /// The job that used them last.
  const std::string& job() const { return context_.job; }
  void set_context(EnvContext context) { context_ = std::move(context); }

  const Platform& platform() const { return platform_; }
  std::string take_fault() { return std::exchange(fault_, {}); }

  /// For episodes that start from now on.
  void set_params(const std::string& params);

  /// The time limit where HostPlan::worker_applies_limit, and else 0.
  std::int64_t limit_to_apply() const { return limit_to_apply_; }

  /// As those of EnvGroup. The statistics go with each host's next request.
  void set_normalizers(const Normalizers& normalizers);
  Normalizers take_moments();

  /// Has the hosts make their environments anew with these, and describe them again.
  void reopen_with(const std::string& params);

  /// Calls `work` for each shard in turn, with its environments made. If its host is lost, calls
  /// `on_loss`, and then `work` again for the shards that replace it. Throws Error once it is lost
  /// too often.
  void each(const std::function<void(Shard&)>& work,
            const std::function<void(const Shard&)>& on_loss = {});

  const wire::HostReply& ask(Shard& shard, wire::HostRequestT request);

  /// Takes a host's answer to `describe`. Throws Error if it differs from an earlier one's.
  void take_description(const wire::HostReply& reply);

  /// Says that an environment was restarted, unless that was just said. Throws in the foreground,
  /// and if faults are not to be survived.
  void report(const std::string& fault, bool has_died = false);

 private:
  void open(Shard& shard);
  void replace(std::size_t index, const HostLost& loss);
  HostLimit limit_of(wire::HostCall call) const;

  HostPlan plan_;
  GroupPlace place_;
  EnvContext context_;
  std::int64_t limit_to_apply_ = 0;
  std::vector<Shard> shards_;
  EnvSpec spec_;
  std::vector<wire::SeatT> seats_;
  /// One for each of the spec's, as the hosts are to apply them. Empty until they are set.
  Normalizers normalizers_;
  Platform platform_;
  std::string fault_;
  Time next_report_;
};

/// Returns what `work` does. Its errors, but for those that hand a task back, start with `name`.
template <class Work>
auto naming_env(const std::string& name, const Work& work) {
  try {
    return work();
  } catch (const UnavailableError&) {
    throw;
  } catch (const EnvFault& fault) {
    throw EnvFault(fmt::format("{}: {}", name, fault.what()), fault.has_died());
  } catch (const HostLost& loss) {
    throw EnvFault(fmt::format("{}: {}", name, loss.what()), !loss.hung());
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", name, error.what()));
  }
}

}  // namespace rollq

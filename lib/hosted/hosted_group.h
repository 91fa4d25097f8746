// A group of environments that live in other processes.
#pragma once

#include "lib/hosted/reply_reader.h"

namespace rollq {

class HostedGroup final : public EnvGroup {
 public:
  using GiveBack = std::function<void(std::unique_ptr<HostSet>, bool is_sound)>;

  /// `hosts` have described their environments. They go to `give_back` in the end, and are not
  /// sound if a call has thrown, which leaves them in no known state.
  HostedGroup(std::unique_ptr<HostSet> hosts, GiveBack give_back);
  HostedGroup(const HostedGroup&) = delete;
  HostedGroup& operator=(const HostedGroup&) = delete;
  ~HostedGroup() override;

  HostSet& hosts() { return *hosts_; }

  const EnvSpec& spec() const override { return hosts_->spec(); }
  void reset(std::span<const std::uint64_t> seeds, EnvOutput& out) override;
  void reset_some(std::span<const std::uint64_t> seeds, std::span<const std::uint8_t> chosen,
                  EnvOutput& out) override;
  void step(const EnvActions& actions, EnvOutput& out) override;
  void decide(const std::string& policy, std::span<const FunctionTurn> turns,
              EnvActions& actions) override;
  Columns save() const override;
  void load(const Columns& state, EnvOutput& out) override;
  void set_normalizers(const Normalizers& normalizers) override;
  Normalizers take_moments() override;
  void set_params(const std::string& params) override;
  std::string take_fault() override { return hosts_->take_fault(); }
  Platform platform() const override { return hosts_->platform(); }

 private:
  void attempt(const std::function<void()>& work) const;
  void start_shard(Shard& shard, std::span<const std::uint64_t> seeds,
                   std::span<const std::uint8_t> stepping, EnvOutput& out, bool only_those = false);
  void step_shard(Shard& shard, const EnvActions& actions, EnvOutput& out);
  void decide_in_shard(Shard& shard, const std::string& policy, std::span<const FunctionTurn> turns,
                       EnvActions& actions);

  std::unique_ptr<HostSet> hosts_;
  GiveBack give_back_;
  ReplyReader reader_;
  const EnvOutput* shown_ = nullptr;
  mutable bool is_sound_ = true;
};

}  // namespace rollq

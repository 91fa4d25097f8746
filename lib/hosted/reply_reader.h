// Checks what hosts answer to reset and step, and copies it into a group's output.
#pragma once

#include "lib/hosted/host_set.h"

namespace rollq {

/// Each call throws Error, naming the field and the step, for a reply that cannot be learnt from.
class ReplyReader {
 public:
  /// Keeps the reference.
  explicit ReplyReader(HostSet& hosts);

  /// No rewards, no endings, and no episode under way.
  void clear(EnvOutput& out);
  void clear(std::size_t env, EnvOutput& out);

  /// The answer to a reset. Rewards and endings in `out` stay. Skips those that are not `stepping`.
  void read_start(const Shard& shard, const wire::HostReply& reply,
                  std::span<const std::uint8_t> stepping, EnvOutput& out);

  void read_step(Shard& shard, const wire::HostReply& reply, std::span<const std::uint8_t> stepping,
                 EnvOutput& out);

  /// Says nothing of this step for that environment, or that it was interrupted.
  void pass_over(std::size_t env, EnvOutput& out) const;
  void interrupt(std::size_t env, EnvOutput& out);

  /// After a step of a shard of one. If its episode has had so many, ends it as a time limit does,
  /// and returns true.
  bool truncate_at(std::int64_t limit, Shard& shard, EnvOutput& out);

  /// What it knows of the episodes under way, and what `out` shows of them.
  Columns save(const EnvOutput& out) const;
  void load(const Columns& state, EnvOutput& out);

 private:
  struct Rows;

  void truncate(std::size_t env, EnvOutput& out);
  Rows rows_of(const Shard& shard, const wire::HostReply& reply) const;
  void read_endings(const Rows& rows, std::span<const std::uint8_t> stepping, EnvOutput& out);
  void read_turns(const Rows& rows, std::span<const std::uint8_t> stepping, EnvOutput& out);
  void read_failure(Shard& shard, std::size_t env, const wire::HostReply& reply, EnvOutput& out);
  void check_observation(std::size_t seat, std::size_t env, const Column& rows) const;
  void check_mask(std::size_t seat, std::size_t env, const Column& masks) const;
  [[noreturn]] void refuse(std::size_t seat, std::size_t env, const std::string& what) const;

  HostSet& hosts_;
  const EnvSpec& spec_;
  std::size_t envs_;
  /// For each seat and environment: it has had to act in this episode, and has not ended.
  std::vector<std::uint8_t> playing_;
  /// For each environment: the steps of its episode, and its failures since it finished one.
  std::vector<std::int32_t> steps_;
  std::vector<int> failures_;
};

}  // namespace rollq

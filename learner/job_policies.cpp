#include "learner/job_policies.h"

#include <fmt/format.h>

#include <functional>
#include <ranges>

#include "learner/log_batches.h"
#include "lib/backends/backend.h"
#include "lib/batch/replay.h"
#include "lib/core/error.h"
#include "lib/core/hash.h"
#include "lib/job/job_scripts.h"
#include "lib/job/policies.h"
#include "lib/job/saved_spaces.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/job_checks.h"
#include "lib/rollout/inference_batch.h"
#include "lib/rollout/policy_mapping.h"
#include "lib/run/replay_segments.h"
#include "producer/drivers/sampling_requests.h"

namespace rollq {
namespace {

const Seat& seat_played_by(const PolicyMapping& mapping, const std::string& policy,
                           const EnvSpec& spec) {
  if (const auto seat = mapping.seat_of(policy)) return spec.seats[*seat];
  throw InputError(fmt::format(
      R"(the policy '{}' plays no agent of {}: [agents] gives it only "*", and names them all)",
      policy, spec.id));
}

/// Pools and frozen policies have weights before they meet a seat.
void require_fitting_weights(const PolicyMapping& mapping, const PolicySet& blobs,
                             const EnvSpec& spec) {
  for (std::size_t index = 0; index < mapping.players().size(); ++index) {
    const wire::PlayerT& player = mapping.players()[index];
    if (player.blob < 0 || player.trains) continue;
    const ModelSpec model = decode_policy(blobs[player.blob]->content).model;
    for (std::size_t seat = 0; seat < spec.seats.size(); ++seat) {
      try {
        if (mapping.may_play(index, seat)) require_fit(model, spec.seats[seat]);
      } catch (const FormatError& error) {
        throw InputError(fmt::format("the policy '{}' cannot play the agent '{}': {}",
                                     player.policy, spec.seats[seat].agent, error.what()));
      }
    }
  }
}

}  // namespace

void fit_starting_policies(Checkpoint& start, const JobSettings& settings, const EnvSpec& spec) {
  const PolicyMapping mapping = training_mapping(settings, spec);
  for (const PolicySettings& policy : policies_of(settings)) {
    if (const auto seat = mapping.seat_of(policy.name)) {
      fit_starting_policy(start, settings, policy, spec.seats[*seat]);
    }
  }
}

PolicySet policies_saved_in(const Checkpoint& checkpoint, const JobSettings& settings) {
  PolicySet policies;
  for (const std::string& section : policy_sections(settings, checkpoint.updates)) {
    policies.push_back(make_blob(checkpoint.section(section)));
  }
  return policies;
}

JobPolicies::JobPolicies(const JobSettings& settings, const EnvSpec& spec,
                         const BackendChoice& backend, const Checkpoint* start, const Log* prefill)
    : settings_(settings) {
  add_algorithms(spec, backend);
  start_normalizers(spec, start);
  for (const auto& [name, seat, algorithm] : trained_) {
    if (start != nullptr && start->sections.contains(algorithm_section(name))) {
      algorithm->start_from(decode_columns(start->section(algorithm_section(name))));
    }
    if (prefill != nullptr) {
      LogBatches(*prefill, settings.rollout, 0)
          .for_each_in_order(std::bind_front(&Algorithm::prefill, algorithm.get()));
    }
    publish(name, *algorithm);
  }
  add_frozen(spec, backend, start);
  fill_pools();
  require_fitting_weights(training_mapping(settings, spec), published(), spec);
  // With other parameters, an evaluation's environment may have other agents.
  if (settings.evaluation.every > 0 && settings.evaluation.env.params == settings.env.params) {
    const PolicyMapping mapping(evaluation_request(settings, 0).policy_mapping.get(), spec);
    require_fitting_weights(mapping, published(), spec);
  }
}

JobPolicies::JobPolicies(const JobSettings& settings, const EnvSpec& spec,
                         const BackendChoice& backend, const Checkpoint& from)
    : settings_(settings), updates_(from.updates) {
  add_algorithms(spec, backend);
  for (const auto& [name, seat, algorithm] : trained_) {
    algorithm->load(decode_columns(from.section(algorithm_section(name))));
    Replay* replay = algorithm->replay();
    if (replay != nullptr && !is_imported(from)) replay->load(replay_in(from, name));
  }
  for (const std::string& section : policy_sections(settings, updates_)) {
    blobs_[section] = make_blob(from.section(section));
  }
  normalizers_ = decode_policy(from.section(policy_section(trained_.front().name))).normalizers;
}

void JobPolicies::add_algorithms(const EnvSpec& spec, const BackendChoice& backend) {
  const PolicyMapping mapping = training_mapping(settings_, spec);
  if (!settings_.rollout.record.empty()) mapping.require_recordable(spec);
  for (const PolicySettings& policy : policies_of(settings_)) {
    if (!policy.train) continue;
    const Seat& seat = seat_played_by(mapping, policy.name, spec);
    const JobSettings own = job_of_policy(settings_, policy);
    check_sizes(own, seat);
    trained_.push_back({policy.name, seat, make_algorithm(own, seat, backend)});
  }
}

void JobPolicies::start_normalizers(const EnvSpec& spec, const Checkpoint* start) {
  normalizers_ = spec.normalizers;
  if (start == nullptr) return;
  // In reverse, so that the statistics are those of the first policy that starts from any.
  for (const Trained& trained : std::views::reverse(trained_)) {
    const auto saved = start->sections.find(policy_section(trained.name));
    if (saved == start->sections.end()) continue;
    const Normalizers learnt = decode_policy(saved->second).normalizers;
    // Logs have no wrappers, and the policy goes back to its environment afterwards.
    if (is_offline(settings_)) normalizers_ = learnt;
    if (is_offline(settings_) && normalizes_observations(learnt) && !trained.seat.normalized) {
      throw InputError(
          "model.init_from learnt under a normalising wrapper, and so needs logs whose "
          "observations "
          "have passed that; if these have, set data.observations_normalized = true");
    }
    require_normalizers(learnt, normalizers_);
    for (Normalizer& own : normalizers_) {
      const Normalizer* same = find_normalizer(learnt, own.name);
      if (same != nullptr && same->moments.width() == own.moments.width()) {
        own.moments = same->moments;
      }
    }
  }
}

void JobPolicies::add_frozen(const EnvSpec& spec, const BackendChoice& backend,
                             const Checkpoint* start) {
  const PolicyMapping mapping = training_mapping(settings_, spec);
  for (const PolicySettings& policy : policies_of(settings_)) {
    if (policy.train || !policy.has_model()) continue;
    const std::string section = policy_section(policy.name);
    if (start != nullptr && start->sections.contains(section)) {
      blobs_[section] = make_blob(start->section(section));
      continue;
    }
    const Seat& seat = seat_played_by(mapping, policy.name, spec);
    JobSettings own = job_of_policy(settings_, policy);
    own.train.loss.clear();
    check_sizes(own, seat);
    publish(policy.name, *make_algorithm(own, seat, backend));
  }
}

void JobPolicies::publish(const std::string& name, const Algorithm& algorithm) {
  Policy policy = algorithm.policy();
  policy.name = name;
  policy.normalizers = normalizers_;
  blobs_[policy_section(name)] = make_blob(encode_policy(policy));
}

void JobPolicies::fill_pools() {
  for (const PolicySettings& pool : settings_.policies) {
    if (!pool.is_pool() || updates_ % pool.every != 0) continue;
    for (const PolicySlot& slot : policy_slots(settings_, updates_)) {
      if (slot.policy != pool.name || slot.age != 1) continue;
      blobs_[slot.section] = blobs_.at(policy_section(pool.versions_of));
    }
  }
}

Metrics JobPolicies::update(std::span<const Columns> rows, std::int64_t steps,
                            const Normalizers& moments) {
  merge_normalizers(normalizers_, moments);
  Metrics metrics;
  for (std::size_t index = 0; index < trained_.size(); ++index) {
    const auto& [name, seat, algorithm] = trained_[index];
    if (rows[index].empty()) {
      if (!moments.empty()) publish(name, *algorithm);
      continue;
    }
    const std::string prefix = trained_.size() > 1 ? name + "/" : "";
    for (const auto& [metric, value] : algorithm->update(rows[index], steps)) {
      metrics[prefix + metric] = value;
    }
    publish(name, *algorithm);
  }
  ++updates_;
  fill_pools();
  return metrics;
}

PolicySet JobPolicies::published() const {
  PolicySet policies;
  for (const std::string& section : policy_sections(settings_, updates_)) {
    policies.push_back(blobs_.at(section));
  }
  return policies;
}

std::vector<RowForm> JobPolicies::row_forms() const {
  std::vector<RowForm> forms;
  forms.reserve(trained_.size());
  for (const auto& [name, seat, algorithm] : trained_) {
    const ModelSpec model = algorithm->policy().model;
    forms.push_back({seat, memory_form_of(model), model, algorithm->prefetch()});
  }
  return forms;
}

std::vector<std::string> JobPolicies::warnings_at_end() const {
  std::vector<std::string> warnings;
  for (const auto& [name, seat, algorithm] : trained_) {
    if (!algorithm->awaits_first_step()) continue;
    warnings.push_back(fmt::format(
        "the job stops before its first gradient step{}, so {} has learnt nothing; give it a later "
        "stop, or lower train.learning_starts",
        trained_.size() > 1 ? fmt::format(" for '{}'", name) : "",
        trained_.size() > 1 ? "that policy" : "it"));
  }
  return warnings;
}

Platform JobPolicies::platform(const BackendChoice& backend) const {
  Platform platform;
  const std::vector<PolicySettings> policies = policies_of(settings_);
  for (const Trained& one : trained_) {
    const PolicySettings& policy = *std::ranges::find(policies, one.name, &PolicySettings::name);
    platform[trained_.size() == 1 ? "learning" : "learning " + one.name] =
        arithmetic_of(backend, one.algorithm->policy().model, ModelRole::learning,
                      learning_script(job_of_policy(settings_, policy), one.seat));
  }
  return platform;
}

std::string JobPolicies::weights_hash() const {
  // The hash is of the numbers alone, so that it does not change with a file format.
  Bytes numbers;
  for (const Trained& trained : trained_) {
    for (const auto& [name, column] : trained.algorithm->weights()) {
      const ByteView bytes = column.bytes();
      numbers.insert(numbers.end(), bytes.begin(), bytes.end());
    }
  }
  return content_hash(numbers);
}

void JobPolicies::save_into(Checkpoint& checkpoint) const {
  for (const auto& [section, blob] : blobs_) checkpoint.sections[section] = blob->content;
  for (const auto& [name, seat, algorithm] : trained_) {
    checkpoint.sections[algorithm_section(name)] = encode_columns(algorithm->save());
    if (const Replay* replay = algorithm->replay()) checkpoint.replays[name] = replay->save();
  }
}

}  // namespace rollq

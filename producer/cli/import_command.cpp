#include "producer/cli/import_command.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "lib/algorithms/algorithm.h"
#include "lib/backends/backend.h"
#include "lib/broker/job_store.h"
#include "lib/core/error.h"
#include "lib/core/log.h"
#include "lib/core/setting_value.h"
#include "lib/core/text.h"
#include "lib/env/environment.h"
#include "lib/hosted/env_source.h"
#include "lib/job/saved_spaces.h"
#include "lib/job/seat_model.h"
#include "lib/jobfile/job_checks.h"
#include "lib/jobfile/job_file.h"
#include "lib/run/run_folder.h"
#include "producer/cli/imported_model.h"
#include "producer/cli/table.h"
#include "producer/drivers/sampling_requests.h"
#include "producer/submission/local_description.h"

namespace rollq {
namespace {

/// The tables whose keys follow from the model.
constexpr std::array<std::string_view, 5> kDecidedByModel{"algorithm", "model", "policies",
                                                          "agents", "data"};

/// As a share of an action's range. Rounding stays far below it, and a wrong network far above.
constexpr double kLargestImportError = 1e-3;

/// Refuses those that an import cannot take, and returns those of [env].
std::vector<std::string> env_overrides_among(const std::vector<std::string>& overrides) {
  std::vector<std::string> of_env;
  for (const std::string& argument : overrides) {
    const SettingValue layer = parse_override(argument);
    const std::string& table = layer.items.at(0).name;
    if (table == "env") of_env.push_back(argument);
    if (!holds(kDecidedByModel, table)) continue;
    throw InputError(fmt::format(
        "{}: the imported model decides this key. Import it as it is, and name the run as "
        "model.init_from of a job of your own",
        layer.origin));
  }
  return of_env;
}

void require_new_folder(const std::string& out) {
  if (RunFolder::holds_run(out)) {
    throw InputError(fmt::format("{} already holds a run; choose another folder with --out", out));
  }
  RunFolder::create(out).discard();
}

const Seat& seat_to_import_into(const EnvSpec& spec) {
  if (!normalizes_observations(spec.normalizers)) return only_seat(spec);
  throw InputError(fmt::format(
      "{} normalises its observations in a wrapper, and a Stable-Baselines3 model does not hold "
      "those statistics; only those of VecNormalize can be imported",
      spec.id));
}

/// As a worker would describe it for the job.
EnvSpec spec_for_training(const JobSettings& settings) {
  if (!is_hosted(settings.env)) return env_spec(settings.env);
  Pulse note = note_of_waiting(settings.env.id);
  return EnvFactory().describe_for_job(
      *environment_of(settings.env, 0), static_cast<std::uint64_t>(settings.seed),
      {[&](const wire::BlobRefT&) { return settings.env.source->sealed; }, std::ref(note)},
      pins_lanes(settings) ? std::optional(kTrialBeforeJob) : std::nullopt);
}

/// The optimizer's moments start at zero.
std::unique_ptr<Algorithm> algorithm_with(const Columns& imported, const JobSettings& settings,
                                          const Seat& seat) {
  check_sizes(settings, seat);
  std::unique_ptr<Algorithm> algorithm = make_algorithm(settings, seat, {});
  for (const auto& [name, column] : algorithm->weights()) {
    imported.require(name.starts_with("critics.") ? name : "trainer." + name, DType::f32,
                     column.shape());
  }
  Columns state = algorithm->save();
  state.merge(imported);
  algorithm->load(state);
  return algorithm;
}

/// One row of floats for each observation, in the action space's own units.
std::vector<float> greedy_actions(const Policy& policy, const Column& observations,
                                  const FlatSpace& space) {
  const std::size_t rows = observations.rows();
  Column seen = observations.clone();
  ActorInput input;
  if (seen.dtype() == DType::u8) {
    input.bytes = seen.bytes();
  } else {
    policy.filter.apply(seen.as<float>(), seen.as<float>());
    input.observations = seen.as<float>();
  }
  const std::size_t size = policy.model.action_size();
  std::vector<std::int32_t> choices(rows);
  std::vector<float> drawn(rows * size);
  std::vector<float> log_probs(rows);
  const auto actor = make_actor(policy.model, {});
  actor->load(policy.weights);
  actor->act(input, {.choices = choices, .values = drawn, .log_probs = log_probs});
  if (policy.model.has_one_choice()) return {choices.begin(), choices.end()};
  std::vector<float> actions(drawn.size());
  for (std::size_t first = 0; first < drawn.size(); first += size) {
    scale_action(space, std::span(drawn).subspan(first, size),
                 std::span(actions).subspan(first, size));
  }
  return actions;
}

/// Returns the largest difference between the two. Throws InputError if it is more than rounding.
double compare_actions(const Policy& policy, const ImportedModel& model, const FlatSpace& space) {
  const std::vector<float> ours = greedy_actions(policy, model.observations, space);
  const std::span<const float> theirs = model.actions.as<float>();
  double largest = 0;
  for (std::size_t i = 0; i < ours.size(); ++i) {
    const double difference = std::abs(ours[i] - theirs[i]);
    largest = std::max(largest, difference);
    double range = 1;
    if (!space.low.empty()) range = space.high[i % space.size()] - space.low[i % space.size()];
    if (!std::isfinite(range)) range = 1 + std::abs(theirs[i]);
    if (difference <= kLargestImportError * range) continue;
    throw InputError(fmt::format(
        "the imported policy takes the action {} where the model takes {}, so the model does "
        "something that rollq cannot carry over; nothing was written",
        ours[i], theirs[i]));
  }
  return largest;
}

Checkpoint first_checkpoint(const JobSettings& settings, const EnvSpec& spec,
                            const Algorithm& algorithm, const std::string& file) {
  Checkpoint checkpoint{.job = new_job_id(), .settings = resolved_job(settings)};
  Policy policy = algorithm.policy();
  policy.normalizers = spec.normalizers;
  checkpoint.sections[kImportSection].assign(file.begin(), file.end());
  checkpoint.sections[policy_section(kDefaultPolicy)] = encode_policy(policy);
  checkpoint.sections[algorithm_section(kDefaultPolicy)] = encode_columns(algorithm.save());
  if (saves_spec(settings)) checkpoint.sections[kSpecSection] = encode_spec(spec);
  if (settings.env.source) checkpoint.sections[kEnvSourceSection] = settings.env.source->sealed;
  return checkpoint;
}

void write_imported_run(const Options& options, const JobSettings& settings,
                        const Checkpoint& checkpoint, const std::vector<std::string>& notes) {
  RunFolder folder = RunFolder::create(options.out);
  folder.begin(checkpoint.job, settings);
  folder.store_checkpoint(0, encode_checkpoint(checkpoint));
  folder.add_log(wall_time(), fmt::format("imported from {}", options.target));
  for (const std::string& note : notes) {
    say("note: {}", note);
    folder.add_log(wall_time(), "note: " + note);
  }
  folder.finish(json_text({{"job", checkpoint.job},
                           {"name", settings.name},
                           {"status", "done"},
                           {"updates", 0},
                           {"steps", 0}}));
}

}  // namespace

Output import_command(const Options& options, const ImportOptions& source) {
  const std::vector<std::string> of_env = env_overrides_among(options.overrides);
  require_new_folder(options.out);
  const std::string env = fmt::format("env.gymnasium = {}\n", toml_text(source.env));
  const JobSettings bare = parse_job(env + "algorithm = \"ppo\"\nstop.steps = 1", "--env", of_env);
  const EnvSpec declared = describe_env_here(bare);
  ImportedModel model =
      read_sb3_model(options.target, source, seat_to_import_into(declared), bare.env.python);

  JobSettings settings = parse_job(env + model.settings, options.target, options.overrides);
  // The weights were trained without any default that the spaces would choose.
  settings.open_keys.clear();
  attach_source(settings.env, settings.evaluation.env,
                seal_source(settings.env, settings.evaluation.env));
  const EnvSpec spec = spec_for_training(settings);
  const Seat& seat = only_seat(spec);
  if (seat.masked) {
    model.notes.emplace_back(
        "the environment has action masks, which rollq obeys and Stable-Baselines3 did not");
  }
  const auto algorithm = algorithm_with(model.state, settings, seat);
  const double difference = compare_actions(algorithm->policy(), model, seat.action);
  write_imported_run(options, settings,
                     first_checkpoint(settings, spec, *algorithm, options.target), model.notes);

  const std::string out = shell_quoted(options.out);
  const bool has_statistics = !source.vec_normalize.empty();
  return {{{"out", options.out},
           {"algorithm", settings.algorithm.name()},
           {"model", describe_actor(algorithm->policy().model)},
           {"vec_normalize", has_statistics ? Json(source.vec_normalize) : Json()},
           {"action_difference", difference},
           {"notes", model.notes}},
          render_table({
              {"model", fmt::format("{} with {}", settings.algorithm.name(),
                                    describe_actor(algorithm->policy().model))},
              {"VecNormalize", has_statistics ? source.vec_normalize : "none"},
              {"actions", fmt::format("within {:.2g} of the model's on {}", difference,
                                      counted(model.actions.shape().front(), "observation"))},
              {"evaluate it", fmt::format("rollq eval {}", out)},
              {"train it", fmt::format("rollq train {} --resume --set stop.steps=N", out)},
          })};
}

}  // namespace rollq

// Every root table of schema/. An input's identifier chooses its reader.
#include <functional>
#include <map>
#include <stdexcept>

#include "lib/backends/backend.h"
#include "lib/batch/returns.h"
#include "lib/broker/chunks.h"
#include "lib/broker/placement.h"
#include "lib/broker/queues.h"
#include "lib/broker/status_json.h"
#include "lib/bundle/file_bundle.h"
#include "lib/command/command_queues.h"
#include "lib/command/command_settings.h"
#include "lib/core/hash.h"
#include "lib/core/wire.h"
#include "lib/env/environment.h"
#include "lib/env/registry.h"
#include "lib/job/checkpoint.h"
#include "lib/job/seat_model.h"
#include "lib/model/policy.h"
#include "lib/rollout/sampler.h"
#include "producer/drivers/batch.h"
#include "schema/checkpoint_generated.h"
#include "schema/chunk_generated.h"
#include "schema/columns_generated.h"
#include "schema/history_part_generated.h"
#include "schema/host_reply_generated.h"
#include "schema/host_request_generated.h"
#include "schema/job_events_generated.h"
#include "schema/job_generated.h"
#include "schema/policy_generated.h"
#include "schema/report_generated.h"
#include "schema/result_generated.h"
#include "schema/started_generated.h"
#include "schema/task_generated.h"
#include "tests/fuzz/targets/targets.h"

namespace rollq::fuzz {
namespace {

struct Reader {
  Bytes seed;
  std::function<void(const Bytes&)> read;
};

const EnvSettings kEnv{"CartPole-v1", R"({"max_episode_steps": 4})"};

const Seat& seat() {
  static const Seat kSeat = env_spec(kEnv).seats.front();
  return kSeat;
}

const Policy& policy() {
  static const Policy kPolicy = [] {
    const ModelSpec model = model_for(seat(), {.hidden = {3}}, /*critic=*/false);
    return Policy{.model = model,
                  .weights = initial_weights(model, 1),
                  .filter = {{0, 0, 0, 0}, {1, 1, 1, 1}}};
  }();
  return kPolicy;
}

std::unique_ptr<Actor> actor_of(const Policy& acting) {
  auto actor = make_actor(acting.model, {.backend = Backend::fused});
  actor->load(acting.weights);
  return actor;
}

wire::RolloutT short_rollout() {
  wire::RolloutT request;
  request.env = environment_of(kEnv, 0);
  request.envs = 2;
  request.steps = 5;
  return request;
}

wire::FragmentT played(const wire::RolloutT& request, const Policy& acting = policy()) {
  int steps = 0;
  return run_rollout(request, acting, *actor_of(acting), [&] {
    if (++steps > 20) throw Error("that is enough");
  });
}

void read_rollout(const Bytes& input) {
  const auto request = decode<wire::RolloutT>(input);
  const bool sleeps = request.env && request.env->id.starts_with("Sleep");
  if (!sleeps && std::int64_t{request.envs} * request.steps < 1000) played(request);
}

void read_fragment(const Bytes& input) {
  const Batch batch = batch_of(decode<wire::FragmentT>(input), std::array{RowForm{seat()}});
  const Columns& rows = batch.rows.front();
  if (rows.empty()) return;
  const auto rewards = rows.get<float>(row::kReward);
  const std::vector<float> values(rewards.size() + rows.at(row::kFinalObservation).rows());
  try {
    generalized_advantages(segments_of(rows), rewards, values, 0.9, 0.9);
  } catch (const Error& error) {
    throw std::logic_error(std::string("rows passed their check, and then: ") + error.what());
  }
}

/// With a right checksum, so that it reaches the parser.
void read_checkpoint_buffer(const Bytes& input) {
  Bytes file = input;
  std::ranges::copy(sha256(input), std::back_inserter(file));
  decode_checkpoint(file);
}

Bytes checkpoint_buffer() {
  Bytes file = encode_checkpoint({"job", "seed = 1", 1, 2, 3, 4, {{"policy/main", {1, 2}}}});
  file.resize(file.size() - sizeof(Digest));
  return file;
}

wire::CommandT a_command() {
  return command_of({.arguments = {"./sim", "--lr", "1"}}, "job-1", 0, std::nullopt);
}

void read_command(const Bytes& input) {
  const wire::CommandT command = decode_command(input);
  command_line(command);
  place(*queue_of(command).requirements, wire::Role::worker, {});
}

wire::PresenceT a_worker() {
  wire::PresenceT worker;
  worker.protocol = kProtocol;
  worker.classes = {"cpu"};
  worker.capabilities = {capability::kCommand, capability::kExec};
  worker.millicpus = 2000;
  worker.milligpus = worker.free_milligpus = {1000, 500};
  worker.activities.push_back(boxed(wire::ActivityT()));
  return worker;
}

void place_on(const wire::RequirementsT& needs, const wire::PresenceT& worker) {
  place(needs, wire::Role::worker, {&worker, 1});
  slots_for(needs.demand, worker);
}

void read_presence(const Bytes& input) {
  wire::RequirementsT needs = requirements_of(a_command());
  const auto worker = decode<wire::PresenceT>(input);
  place_on(needs, worker);
  needs.demand = {0, 100};
  place_on(needs, worker);
}

Bytes first_chunk() { return encode_chunk("transfer", bytes_of("abcdef"), 0, 4); }

void read_chunk(const Bytes& input) {
  ChunkJoiner joiner;
  joiner.add(input, {});
  auto rest = decode<wire::ChunkT>(input);
  rest.offset = rest.size - std::ssize(rest.data);
  if (rest.offset >= std::ssize(rest.data)) joiner.add(encode(rest), {});
}

Bytes a_bundle() {
  wire::FileBundleT bundle;
  bundle.paths = {"data/a.txt"};
  bundle.sizes = {1};
  bundle.hashes = {content_hash(bytes_of("a"))};
  bundle.modes = {0644};
  return encode(bundle);
}

template <class Message>
std::pair<std::string_view, Reader> reader(Bytes seed, std::function<void(const Bytes&)> read) {
  return {kFormat<typename Message::TableType>.identifier, {std::move(seed), std::move(read)}};
}

/// For a message that its readers take field by field.
template <class Message>
std::pair<std::string_view, Reader> plain(Message seed = {}) {
  return reader<Message>(encode(std::move(seed)), [](const Bytes& input) {
    decode<Message>(encode(decode<Message>(input)));
  });
}

const std::map<std::string_view, Reader>& readers() {
  static const auto kReaders = [] {
    wire::FragmentT fragment = played(short_rollout());
    wire::RolloutT rollout = short_rollout();
    rollout.lane_state = fragment.lane_state;
    wire::TaskT task;
    task.blobs.push_back(boxed(wire::BlobRefT()));
    task.payload = {1, 2, 3};
    return std::map<std::string_view, Reader>{
        reader<wire::CheckpointT>(checkpoint_buffer(), read_checkpoint_buffer),
        reader<wire::ChunkT>(first_chunk(), read_chunk),
        reader<wire::ColumnsT>(fragment.rows, decode_columns),
        reader<wire::CommandT>(encode(a_command()), read_command),
        reader<wire::DescriptionT>(encode_spec(env_spec(kEnv)), decode_spec),
        reader<wire::FragmentT>(encode(fragment), read_fragment),
        reader<wire::JobStatusT>(
            encode(wire::JobStatusT()),
            [](const Bytes& in) { json_text(status_json(decode<wire::JobStatusT>(in))); }),
        reader<wire::FileBundleT>(a_bundle(), decode_bundle),
        reader<wire::PolicyT>(encode_policy(policy()),
                              [](const Bytes& in) { played(short_rollout(), decode_policy(in)); }),
        reader<wire::PresenceT>(encode(a_worker()), read_presence),
        reader<wire::QueueT>(
            encode(queue_of(a_command())),
            [](const Bytes& in) { place_on(*decode_queue(in).requirements, a_worker()); }),
        reader<wire::RolloutT>(encode(rollout), read_rollout),
        plain<wire::EvaluationT>(),
        plain<wire::HistoryPartT>(),
        plain<wire::HostReplyT>(),
        plain<wire::HostRequestT>(),
        plain<wire::JobT>(),
        plain<wire::JobEventsT>(),
        plain<wire::ReportT>(),
        plain<wire::ResultT>(),
        plain<wire::StartedT>(),
        plain(task)};
  }();
  return kReaders;
}

/// Throws unless every format has a reader.
std::vector<Bytes> message_seeds() {
  std::vector<Bytes> seeds;
  for (const Format& format : kFormats) seeds.push_back(readers().at(format.identifier).seed);
  return seeds;
}

void read_message(const Bytes& input) {
  const auto found = readers().find(input.size() < 8 ? "" : text_of(input).substr(4, 4));
  if (found == readers().end()) throw FormatError("it is no message");
  found->second.read(input);
}

}  // namespace

Target messages() { return {"messages", message_seeds, read_message}; }

}  // namespace rollq::fuzz

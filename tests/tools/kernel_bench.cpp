// Times the fused back end on one core, by the CPU time of its thread, and prints one JSON object:
//
//   instruction_set
//   roof_gflops      independent multiply-adds from registers
//   cases            by name: {rows, microseconds, samples_per_second, gflops, roof_share}
//   loads            by name: {microseconds}, of an actor taking new weights
//
// Usage: kernel_bench [PART [INSTRUCTION_SET]] runs the cases whose names contain PART.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <ctime>
#include <iostream>
#include <numeric>

#include "lib/backends/fused/fused.h"
#include "lib/backends/fused/kernels.h"
#include "lib/core/error.h"

namespace rollq {
namespace {

enum class Work : std::uint8_t {
  /// A gradient and a step of Adam.
  train,
  /// The same for action values, after staging and the target network's scores.
  learn_values,
  evaluate,
  act,
  load,
};

struct Case {
  std::string name;
  Work work;
  ModelSpec spec;
  std::size_t rows;
};

std::vector<Case> all_cases() {
  const ModelSpec w1{{{4}}, {64, 64}, {{Head::categorical, 2}}, Activation::tanh, true};
  const ModelSpec w3{{{3}}, {64, 64}, {{Head::gaussian, 1}}, Activation::relu, true};
  const auto values = [](int width) {
    return ModelSpec{.inputs = {{.size = 4}},
                     .hidden = {width, width},
                     .heads = {{Head::dueling, 2}},
                     .activation = Activation::relu};
  };
  const auto wide = [](int width) {
    return ModelSpec{{{64}}, {width, width}, {{Head::categorical, 8}}, Activation::relu, true};
  };
  return {{"train_w1", Work::train, w1, 2048},
          {"train_w3", Work::train, w3, 256},
          {"train_2x256", Work::train, wide(256), 2048},
          {"train_2x512", Work::train, wide(512), 2048},
          {"train_2x2048", Work::train, wide(2048), 1024},
          {"values_2x64", Work::learn_values, values(64), 256},
          {"values_2x256", Work::learn_values, values(256), 64},
          {"evaluate_w1", Work::evaluate, w1, 8192},
          {"act_w1_1", Work::act, w1, 1},
          {"act_w1_4", Work::act, w1, 4},
          {"act_w1_16", Work::act, w1, 16},
          {"act_w1_64", Work::act, w1, 64},
          {"act_2x512_16", Work::act, wide(512), 16},
          {"load_w1", Work::load, w1, 0},
          {"load_2x512", Work::load, wide(512), 0}};
}

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// The median of five runs, each of enough calls to last 50 ms.
template <class Call>
double seconds_per_call(const Call& call) {
  std::size_t calls = 1;
  const auto run = [&] {
    const double start = thread_seconds();
    for (std::size_t i = 0; i < calls; ++i) call();
    return thread_seconds() - start;
  };
  while (run() < 0.05) calls *= 2;
  std::array<double, 5> runs{};
  std::ranges::generate(runs, run);
  std::ranges::sort(runs);
  return runs[2] / static_cast<double>(calls);
}

/// Of the matrix products alone. No derivative is taken by the observations.
double operations_per_sample(const Case& test) {
  double total = 0;
  for (const auto& [name, shape] : weight_layout(test.spec)) {
    if (shape.size() < 2 || (test.work == Work::act && name.starts_with("critic"))) continue;
    const int training_products = name.ends_with(".0.weight") ? 2 : 3;
    int products = test.work == Work::train ? training_products : 1;
    if (test.work == Work::learn_values) products += training_products;
    total += 2.0 * products * static_cast<double>(shape[0] * shape[1]);
  }
  return total;
}

Columns random_batch(const ModelSpec& spec, std::int64_t rows) {
  RandomStream random(1);
  Columns batch;
  const auto add_normal = [&](std::string_view name, const Shape& shape) {
    for (float& value : batch.add<float>(name, shape)) value = static_cast<float>(random.normal());
  };
  add_normal(staged::kObservation, {rows, spec.input().size});
  add_normal(staged::kAdvantage, {rows});
  add_normal(staged::kValueTarget, {rows});
  std::ranges::fill(batch.add<float>(staged::kWeight, {rows}), 1.0F);
  if (spec.head() == Head::gaussian) {
    add_normal(staged::kAction, {rows, spec.outputs()});
    return batch;
  }
  for (std::int32_t& choice : batch.add<std::int32_t>(staged::kAction, {rows})) {
    choice = static_cast<std::int32_t>(random.below(spec.outputs()));
  }
  return batch;
}

double time_trainer(const Case& test, const std::string& instruction_set) {
  constexpr std::int64_t kBatchRows = 8192;
  const auto trainer = fused::make_trainer(test.spec, 1, instruction_set);
  trainer->load(initial_weights(test.spec, 1));
  Columns batch = random_batch(test.spec, kBatchRows);
  trainer->stage(batch);
  const auto log_probs = batch.add<float>(staged::kProximalLogProb, {kBatchRows});
  trainer->forward({.log_probs = log_probs});
  if (test.work == Work::evaluate) {
    std::vector<float> values(test.rows);
    return seconds_per_call([&] { trainer->forward({log_probs.first(test.rows), values}); });
  }

  trainer->stage(batch);
  std::vector<std::uint32_t> order(kBatchRows);
  std::iota(order.begin(), order.end(), 0);
  RandomStream(2).shuffle(std::span(order));
  std::size_t next = 0;
  return seconds_per_call([&] {
    const auto rows = std::span(order).subspan(next, test.rows);
    trainer->apply(trainer->gradient(PolicyGradientLoss{.entropy = 0.01F}, rows),
                   {.lr = 1e-5F, .max_gradient_norm = 0.5F});
    next = (next + test.rows) % order.size();
  });
}

double time_values(const Case& test, const std::string& instruction_set) {
  const auto trainer = fused::make_trainer(test.spec, 1, instruction_set);
  trainer->load(initial_weights(test.spec, 1));
  const Columns batch = random_batch(test.spec, 2 * static_cast<std::int64_t>(test.rows));
  std::vector<std::uint32_t> rows(test.rows);
  std::iota(rows.begin(), rows.end(), 0);
  std::vector<float> scores(test.rows * test.spec.outputs());
  std::vector<float> errors(test.rows);
  return seconds_per_call([&] {
    trainer->stage(batch);
    trainer->forward({.scores = scores, .first_scored = test.rows, .weights = WeightSet::target});
    trainer->apply(trainer->gradient(TemporalDifferenceLoss{.errors = errors}, rows),
                   {.lr = 1e-5F, .max_gradient_norm = 10});
  });
}

double time_actor(const Case& test, const std::string& instruction_set) {
  const auto actor = fused::make_actor(test.spec, instruction_set);
  const Columns weights = initial_weights(test.spec, 1);
  if (test.work == Work::load) return seconds_per_call([&] { actor->load(weights); });

  actor->load(weights);
  const Columns batch = random_batch(test.spec, static_cast<std::int64_t>(test.rows));
  std::vector<RandomStream> random(test.rows);
  for (std::size_t row = 0; row < test.rows; ++row) random[row] = RandomStream(row);
  std::vector<std::int32_t> choices(test.rows);
  std::vector<float> log_probs(test.rows);
  const ActorInput in{batch.get<float>(staged::kObservation), random};
  return seconds_per_call([&] { actor->act(in, {.choices = choices, .log_probs = log_probs}); });
}

double sample_roof(const fused::Kernels& kernels) {
  double best = 0;
  for (int run = 0; run < 5; ++run) {
    const double start = thread_seconds();
    const double operations = kernels.saturate(2'000'000);
    best = std::max(best, operations / (thread_seconds() - start) / 1e9);
  }
  return best;
}

nlohmann::ordered_json measure(const std::string& part, const std::string& instruction_set) {
  // A core's speed drifts, so the roof is the best seen before or after any case.
  const fused::Kernels& kernels = fused::kernels_for(instruction_set);
  double roof = sample_roof(kernels);
  std::vector<std::pair<Case, double>> timings;
  for (const Case& test : all_cases()) {
    if (test.name.find(part) == std::string::npos) continue;
    const bool trains = test.work == Work::train || test.work == Work::evaluate;
    auto* time_case = trains ? time_trainer : time_actor;
    if (test.work == Work::learn_values) time_case = time_values;
    timings.emplace_back(test, time_case(test, instruction_set));
    roof = std::max(roof, sample_roof(kernels));
  }

  auto cases = nlohmann::ordered_json::object();
  auto loads = nlohmann::ordered_json::object();
  for (const auto& [test, seconds] : timings) {
    if (test.work == Work::load) {
      loads[test.name] = {{"microseconds", seconds * 1e6}};
      continue;
    }
    const double rate = static_cast<double>(test.rows) / seconds;
    const double gflops = rate * operations_per_sample(test) / 1e9;
    cases[test.name] = {{"rows", test.rows},
                        {"microseconds", seconds * 1e6},
                        {"samples_per_second", rate},
                        {"gflops", gflops},
                        {"roof_share", gflops / roof}};
  }
  return {{"instruction_set", instruction_set},
          {"roof_gflops", roof},
          {"cases", cases},
          {"loads", loads}};
}

}  // namespace
}  // namespace rollq

int main(int argc, char** argv) {
  try {
    const std::string set = argc > 2 ? argv[2] : rollq::fused::instruction_sets().front();
    std::cout << rollq::measure(argc > 1 ? argv[1] : "", set).dump(2) << '\n';
  } catch (const rollq::InputError& error) {
    std::cerr << "kernel_bench: " << error.what() << '\n';
    return 2;
  }
}

// Replaces this program's operator new with one that counts.
#include <atomic>
#include <cstdlib>
#include <new>

#include "tests/backends/fused/problem.h"
#include "tests/support/catch.h"

namespace {

std::atomic<std::size_t> allocations = 0;

void* allocate_counted(std::size_t size, std::size_t alignment) {
  ++allocations;
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, size) != 0) throw std::bad_alloc();
  return memory;
}

}  // namespace

void* operator new(std::size_t size) { return allocate_counted(size, alignof(std::max_align_t)); }
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate_counted(size, static_cast<std::size_t>(alignment));
}
void* operator new(std::size_t size, const std::nothrow_t&) noexcept {
  return allocate_counted(size, alignof(std::max_align_t));
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { std::free(memory); }

namespace rollq::fused {

TEST_CASE("a second round of acting and training allocates nothing") {
  const auto head = GENERATE(Head::categorical, Head::gaussian);
  const int width = GENERATE(20, 128);
  const Problem problem({{{4}}, {width, width}, {{head, 2}}, Activation::tanh, true}, 600);
  const auto trainer = problem.trainer("", 3);
  const auto actor = make_actor(problem.spec);
  std::vector<RandomStream> random(600);
  std::vector<std::int32_t> choices(600);
  std::vector<float> actions(1200);
  std::vector<float> log_probs(600);
  std::vector<float> values(600);
  const auto allocations_in_round = [&] {
    const std::size_t before = allocations;
    actor->load(problem.weights);
    actor->act({problem.batch.get<float>(staged::kObservation), random},
               {choices, actions, log_probs});
    trainer->stage(problem.batch);
    trainer->forward({log_probs, values});
    trainer->apply(trainer->gradient({}, problem.rows), {});
    trainer->apply(trainer->gradient({}, std::span(problem.rows).first(9)), {});
    trainer->take_metrics();
    return allocations - before;
  };
  CHECK(allocations_in_round() > 0);
  CHECK(allocations_in_round() == 0);
}

TEST_CASE("a second round of learning action values allocates nothing") {
  const ModelSpec spec{.inputs = {{.size = 4}},
                       .hidden = {20, 20},
                       .heads = {{GENERATE(Head::action_values, Head::dueling), GENERATE(1, 3)}}};
  const Columns weights = initial_weights(spec, 1);
  Columns batch;
  const auto observations = batch.add<float>(staged::kObservation, {600, 4});
  const auto masks = batch.add<std::uint8_t>(staged::kMask, {600, spec.outputs()});
  std::ranges::fill(masks, 1);
  batch.add<std::int32_t>(staged::kAction, {300});
  batch.add<float>(staged::kValueTarget, {300});
  batch.add<float>(staged::kGradOutput, {300, spec.last_width()});
  const auto trainer = make_trainer(spec, 3);
  trainer->load(weights);
  const auto actor = make_actor(spec);
  std::vector<RandomStream> random(600);
  std::vector<std::int32_t> choices(600);
  const std::vector<std::uint32_t> rows(300, 299);
  std::vector<float> numbers(600);
  std::vector<float> grads(2400);
  const auto allocations_in_round = [&] {
    const std::size_t before = allocations;
    actor->load(weights);
    actor->act(
        {.observations = observations, .random = random, .masks = masks, .exploration = 0.5F},
        {choices, {}, numbers});
    trainer->stage(batch);
    trainer->forward({.scores = std::span(grads).first(300 * spec.outputs()),
                      .first_scored = 300,
                      .weights = WeightSet::target});
    if (spec.last_width() == 1) trainer->input_gradient(numbers, grads);
    trainer->apply(
        trainer->gradient(
            TemporalDifferenceLoss{.conservative = 1, .errors = std::span(numbers).first(300)},
            rows),
        {});
    trainer->gradient(BackwardLoss(), rows);
    trainer->update_target(0.5F);
    trainer->update_target(1);
    trainer->take_metrics();
    return allocations - before;
  };
  CHECK(allocations_in_round() > 0);
  CHECK(allocations_in_round() == 0);
}

}  // namespace rollq::fused

// Seeded models and batches, and how two back ends' numbers are compared.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lib/backends/backend.h"

namespace rollq::test {

constexpr double kTolerance = 1e-4;
constexpr BackendChoice kFused{.backend = Backend::fused};
constexpr BackendChoice kTorchOnCpu{.backend = Backend::torch};

bool can_use(const BackendChoice& choice);

/// LibTorch on the CPU, and on the first GPU, with and without graphs, if it can be used. Empty
/// without the module.
std::vector<BackendChoice> torch_choices();

/// Those, after the fused back end.
std::vector<BackendChoice> all_choices();

/// Each activation and head, with and without a critic, from no hidden layer to three odd ones.
std::vector<ModelSpec> all_models();

std::string label(const ModelSpec& spec);
std::string label(const BackendChoice& choice);

/// Unlike initial_weights, with biases and a policy that is far from uniform.
Columns random_weights(const ModelSpec& spec, std::uint64_t seed);

/// Every staged column, with `rows` decisions and three more observations. Under `weights` the
/// probability ratios lie on both sides of the clip range and inside it.
Columns random_batch(const ModelSpec& spec, const Columns& weights, std::int64_t rows);

/// With these weights loaded and this batch staged.
std::unique_ptr<Trainer> ready_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                       const Columns& state, const Columns& batch);

/// `count` of the rows below `rows`, in a random order.
std::vector<std::uint32_t> random_rows(std::uint32_t count, std::uint32_t rows, std::uint64_t seed);

/// Steps `first` to `first + count` of one fixed series of PPO steps on a half of the rows each.
void train(Trainer& trainer, std::uint32_t rows, int first, int count);

/// The largest difference; relative to the largest expected magnitude if that is below 1, so that
/// small numbers cannot pass by being small. Infinite for NaN or another size.
double difference(std::span<const float> actual, std::span<const float> expected);

/// The same over all columns as one. Infinite for other names or shapes.
double difference(const Columns& actual, const Columns& expected);

/// Checks that two trainers have the same weights and optimizer, to kTolerance.
void check_same_state(const Trainer& actual, const Trainer& expected);

}  // namespace rollq::test

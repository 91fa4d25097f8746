// The steps of SAC and TD3 against their papers' equations in double precision, and their state.
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <numbers>

#include "lib/backends/backend.h"
#include "lib/batch/recorder.h"
#include "lib/batch/replay.h"
#include "lib/core/error.h"
#include "lib/jobfile/job_checks.h"
#include "tests/algorithms/configured.h"
#include "tests/algorithms/training_loop.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {
namespace literal_sac {

using Numbers = std::vector<double>;
using Weights = std::map<std::string, Numbers>;

constexpr std::size_t kCount = 6;
/// Elements in an observation, and in an action.
constexpr std::size_t kSeen = 3;
constexpr std::size_t kSize = 2;

Weights weights_in(const Columns& state, const std::string& prefix) {
  Weights weights;
  for (const auto& [name, column] : state.under(prefix + "actor.")) {
    weights[name].assign(column.as<float>().begin(), column.as<float>().end());
  }
  return weights;
}

/// With one hidden layer of tanh.
Numbers forward(const Weights& weights, Numbers x) {
  for (const std::string layer : {"0", "1"}) {
    Numbers sums = weights.at(layer + ".bias");
    const double* weight = weights.at(layer + ".weight").data();
    for (double& sum : sums) {
      for (const double input : x) sum += *weight++ * input;
      if (layer == "0") sum = std::tanh(sum);
    }
    x = sums;
  }
  return x;
}

Numbers row_of(std::span<const float> all, std::size_t row, std::size_t size) {
  const auto numbers = all.subspan(row * size, size);
  return {numbers.begin(), numbers.end()};
}

/// One gradient step's minibatch and noise, and the states around it.
struct Step {
  Transitions drawn;
  Numbers noise;
  Columns before;
  Columns after;

  double temperature() const { return std::exp(before.get<double>("temperature.logarithm")[0]); }

  Numbers observation(std::size_t row) const {
    return row_of(drawn.staged.get<float>(staged::kObservation), row, kSeen);
  }

  double value(const Weights& critic, std::size_t row, const Numbers& action) const {
    Numbers pair = observation(row);
    pair.insert(pair.end(), action.begin(), action.end());
    return forward(critic, pair).front();
  }

  /// An action and the logarithm of its density: equations 20 and 21.
  std::pair<Numbers, double> draw(const Weights& actor, std::size_t row) const {
    const Numbers outputs = forward(actor, observation(row));
    Numbers action;
    double density = 1;
    for (std::size_t i = 0; i < kSize; ++i) {
      const double deviation = std::exp(outputs[kSize + i]);
      const double z = noise[row * kSize + i];
      action.push_back(std::tanh(outputs[i] + deviation * z));
      density *= std::exp(-z * z / 2) / (deviation * std::sqrt(2 * std::numbers::pi)) /
                 (1 - action[i] * action[i]);
    }
    return {action, std::log(density)};
  }

  /// The lower of two critics' values, less the temperature times the log-density.
  double soft_value(const Weights& actor, const std::array<Weights, 2>& critics,
                    std::size_t row) const {
    const auto [action, log_prob] = draw(actor, row);
    return std::min(value(critics[0], row, action), value(critics[1], row, action)) -
           temperature() * log_prob;
  }

  Numbers targets() const {
    const std::array critics{weights_in(before, "critics.0.target."),
                             weights_in(before, "critics.1.target.")};
    Numbers found;
    for (std::size_t row = 0; row < kCount; ++row) {
      const double later = soft_value(weights_in(before, "trainer."), critics, kCount + row);
      found.push_back(drawn.rewards[row] + drawn.discounts[row] * later);
    }
    return found;
  }

  double taken_value(const Weights& critic, std::size_t row) const {
    return value(critic, row, row_of(drawn.staged.get<float>(staged::kAction), row, kSize));
  }

  /// Checks the gradient that Adam's first moment took in against central differences of `loss`,
  /// and returns the loss.
  double check_gradient(const std::string& prefix,
                        const std::function<double(const Weights&)>& loss) const {
    Weights weights = weights_in(before, prefix);
    const Weights old_means = weights_in(before, prefix + "adam.m.");
    const Weights means = weights_in(after, prefix + "adam.m.");
    double worst = 0;
    double largest = 0;
    for (auto& [name, numbers] : weights) {
      for (std::size_t i = 0; i < numbers.size(); ++i) {
        numbers[i] += 1e-6;
        const double above = loss(weights);
        numbers[i] -= 2e-6;
        const double grad = (above - loss(weights)) / 2e-6;
        numbers[i] += 1e-6;
        const double taken = (means.at(name)[i] - 0.9 * old_means.at(name)[i]) / 0.1;
        worst = std::max(std::abs(taken - grad), worst);
        largest = std::max(largest, std::abs(grad));
      }
    }
    INFO(prefix);
    CHECK(worst < 1e-4 * largest);
    return loss(weights);
  }

  /// Returns the mean of their losses, and adds to each transition's mean error.
  double check_critics(double tau, std::span<float> errors) const {
    const Numbers wanted = targets();
    double mean_loss = 0;
    for (const std::string prefix : {"critics.0.", "critics.1."}) {
      mean_loss += check_gradient(prefix, [&](const Weights& critic) {
        double sum = 0;
        for (std::size_t row = 0; row < kCount; ++row) {
          sum += drawn.weights[row] * std::pow(taken_value(critic, row) - wanted[row], 2) / 2;
        }
        return sum / kCount;
      });
      for (std::size_t row = 0; row < kCount; ++row) {
        const double error = taken_value(weights_in(before, prefix), row) - wanted[row];
        errors[row] += static_cast<float>(std::abs(error) / 2);
      }
      const auto first = [](const Columns& state, const std::string& set) {
        return weights_in(state, set).at("0.weight").front();
      };
      CHECK(first(after, prefix + "target.") ==
            Approx(tau * first(after, prefix) + (1 - tau) * first(before, prefix + "target.")));
    }
    return mean_loss / 2;
  }

  /// Against the critics as their step left them.
  double check_actor() const {
    const std::array critics{weights_in(after, "critics.0."), weights_in(after, "critics.1.")};
    return check_gradient("trainer.", [&](const Weights& actor) {
      double sum = 0;
      for (std::size_t row = 0; row < kCount; ++row) sum -= soft_value(actor, critics, row);
      return sum / kCount;
    });
  }

  double entropy() const {
    double sum = 0;
    for (std::size_t row = 0; row < kCount; ++row) {
      sum -= draw(weights_in(before, "trainer."), row).second;
    }
    return sum / kCount;
  }
};

/// Two episodes of four steps, of which one terminates.
Columns random_episodes(const Seat& seat, int number) {
  RandomStream random(number);
  const auto numbers = [&](std::size_t count) {
    std::vector<float> made(count);
    for (float& x : made) x = static_cast<float>(random.uniform(-1, 1));
    return made;
  };
  const std::uint32_t env = 0;
  Recorder recorder(seat, 1, 0);
  for (const SegmentEnd ending : {SegmentEnd::terminated, SegmentEnd::truncated}) {
    for (int step = 0; step < 4; ++step) {
      recorder.add_decisions({{&env, 1}, numbers(kSeen), {}, numbers(kSize), numbers(1)});
      recorder.add_rewards(numbers(1));
    }
    recorder.end_segment(env, 2 * number + static_cast<int>(ending), ending, numbers(kSeen));
  }
  return recorder.rows();
}

TEST_CASE("each step of SAC follows the paper's equations, on each back end") {
  // With graphs, a CPU takes the steps as a GPU does. Replicas take them on trainers.
  const auto [backend, graphs, replicas] =
      GENERATE(std::tuple(Backend::fused, false, 1), std::tuple(Backend::torch, false, 1),
               std::tuple(Backend::torch, true, 1), std::tuple(Backend::torch, true, 2));
  if (backend == Backend::torch && !torch_installed()) return;
  const Seat seat{"agent", FlatSpace::box({-1, -1, -1}, {1, 1, 1}),
                  FlatSpace::box({-2, 0}, {2, 1})};
  JobSettings job{.algorithm = configured("sac"), .model = {.hidden = {4}}};
  job.train = {.lr = Schedule::constant(0.05), .gamma = 0.9, .max_gradient_norm = 0};
  set_keys(job.algorithm,
           "replay_rows=100 learning_starts=0 replay_ratio=0.125 minibatch=6 n_step=2");
  set_keys(job.algorithm, "priority_exponent=0.6 tau=0.3 temperature=0.4");
  const auto sac =
      make_algorithm(job, seat, {.backend = backend, .replicas = replicas, .graphs = graphs});
  // Given the same rows and errors, it draws what the algorithm's own replay does.
  Replay twin(job,
              {.rows = 100,
               .learning_starts = 0,
               .ratio = 0.125,
               .minibatch = kCount,
               .n_step = 2,
               .priority_exponent = 0.6},
              seat);
  double log_temperature = std::log(0.4);
  double mean = 0;
  double mean_square = 0;
  for (int number = 1; number <= 4; ++number) {
    CAPTURE(backend, graphs, number);
    const Columns rows = random_episodes(seat, number);
    REQUIRE(twin.add(rows) == 1);
    Step step{.drawn = twin.draw({}, 0), .before = sac->save()};
    RandomStream random(derive_key(job.seed, Purpose::shuffle, number - 1, 0x736163));
    while (step.noise.size() < 2 * kCount * kSize) step.noise.push_back(random.normal());
    const Metrics metrics = sac->update(rows, 0);
    step.after = sac->save();

    std::vector<float> errors(kCount);
    CHECK(metrics.at("value_loss") == Approx(step.check_critics(0.3, errors)));
    twin.prioritize(errors);
    CHECK(metrics.at("policy_loss") == Approx(step.check_actor()));
    CHECK(metrics.at("entropy") == Approx(step.entropy()));

    const double grad = step.entropy() + kSize;
    mean = 0.9 * mean + 0.1 * grad;
    mean_square = 0.999 * mean_square + 0.001 * grad * grad;
    log_temperature -= 0.05 * mean / (1 - std::pow(0.9, number)) /
                       std::sqrt(mean_square / (1 - std::pow(0.999, number)));
    CHECK(metrics.at("temperature") == Approx(std::exp(log_temperature)));
  }
}

TEST_CASE("the critics have their own layers and rate, and the actor waits for policy_delay") {
  const auto name = GENERATE(as<std::string>(), "sac", "td3");
  const auto [backend, graphs] =
      GENERATE(std::tuple(Backend::fused, false), std::tuple(Backend::torch, false),
               std::tuple(Backend::torch, true));
  if (backend == Backend::torch && !torch_installed()) return;
  const Seat seat{"agent", FlatSpace::box({-1, -1, -1}, {1, 1, 1}),
                  FlatSpace::box({-2, 0}, {2, 1})};
  JobSettings job = job_defaults(name);
  job.model = {.hidden = {4}, .critic_hidden = std::vector{7, 3}};
  job.train.lr = Schedule::constant(0.01);
  job.train.critic_lr = Schedule::constant(0.2);
  set_keys(job.algorithm,
           "replay_rows=100 learning_starts=0 replay_ratio=0.125 minibatch=6 policy_delay=3");
  const auto algorithm = make_algorithm(job, seat, {.backend = backend, .graphs = graphs});
  const Columns first = algorithm->weights();
  CHECK(first.at("critics.1.actor.1.weight").shape() == Shape{3, 7});
  // Adam's first step is the learning rate, whatever the gradient's size.
  const auto moved = [&](const std::string& bias) {
    return std::abs(algorithm->weights().get<float>(bias)[0] - first.get<float>(bias)[0]);
  };
  for (int number = 1; number <= 3; ++number) {
    CAPTURE(name, backend, graphs, number);
    const Metrics metrics = algorithm->update(random_episodes(seat, number), 0);
    if (number == 1) CHECK(moved("critics.0.actor.2.bias") == Approx(0.2).epsilon(1e-3));
    CHECK(moved("actor.1.bias") == Approx(number == 3 ? 0.01 : 0).epsilon(1e-3));
    CHECK(metrics.contains("policy_loss") == (number == 3));
    if (name == "sac") CHECK((metrics.at("temperature") == 1) == (number < 3));
  }
}

TEST_CASE("each step of TD3 follows the paper's equations, on each back end") {
  const Backend backend = GENERATE(Backend::fused, Backend::torch);
  if (backend == Backend::torch && !torch_installed()) return;
  const Seat seat{"agent", FlatSpace::box({-1, -1, -1}, {1, 1, 1}),
                  FlatSpace::box({-2, 0}, {2, 1})};
  JobSettings job{.algorithm = configured("td3", "tau=0.3 target_noise=0.6 target_noise_clip=0.7"),
                  .model = {.hidden = {4}}};
  job.train = {.lr = Schedule::constant(0.05), .gamma = 0.9, .max_gradient_norm = 0};
  set_keys(job.algorithm, "replay_rows=100 learning_starts=0 replay_ratio=0.125 minibatch=6");
  const auto td3 = make_algorithm(job, seat, {.backend = backend});
  Replay twin(job,
              {.rows = 100, .learning_starts = 0, .ratio = 0.125, .minibatch = kCount, .n_step = 1},
              seat);
  for (int number = 1; number <= 6; ++number) {
    CAPTURE(backend, number);
    const Columns rows = random_episodes(seat, number);
    twin.add(rows);
    Step step{.drawn = twin.draw({}, 0), .before = td3->save()};
    const Metrics metrics = td3->update(rows, 0);
    step.after = td3->save();
    const auto action_of = [&](const Weights& actor, std::size_t row) {
      Numbers action = forward(actor, step.observation(row));
      for (double& element : action) element = std::tanh(element);
      return action;
    };

    RandomStream random(derive_key(job.seed, Purpose::shuffle, number - 1, 0x736163));
    Numbers targets;
    for (std::size_t row = 0; row < kCount; ++row) {
      Numbers later = action_of(weights_in(step.before, "trainer.target."), kCount + row);
      for (double& element : later) {
        element = std::clamp(element + std::clamp(0.6 * random.normal(), -0.7, 0.7), -1.0, 1.0);
      }
      const auto value = [&](const std::string& critic) {
        return step.value(weights_in(step.before, critic + "target."), kCount + row, later);
      };
      targets.push_back(step.drawn.rewards[row] +
                        step.drawn.discounts[row] *
                            std::min(value("critics.0."), value("critics.1.")));
    }
    for (const std::string prefix : {"critics.0.", "critics.1."}) {
      step.check_gradient(prefix, [&](const Weights& critic) {
        double sum = 0;
        for (std::size_t row = 0; row < kCount; ++row)
          sum += std::pow(step.taken_value(critic, row) - targets[row], 2) / 2;
        return sum / kCount;
      });
    }

    const bool moves_actor = number % 2 == 0;
    for (const std::string prefix : {"trainer.", "critics.0.", "critics.1."}) {
      const auto first = [](const Columns& state, const std::string& set) {
        return weights_in(state, set).at("0.weight").front();
      };
      const double tau = moves_actor ? 0.3 : 0;
      CHECK(first(step.after, prefix + "target.") ==
            Approx(tau * first(step.after, prefix) +
                   (1 - tau) * first(step.before, prefix + "target.")));
    }
    CHECK(metrics.contains("policy_loss") == moves_actor);
    CHECK((weights_in(step.before, "trainer.") != weights_in(step.after, "trainer.")) ==
          moves_actor);
    if (!moves_actor) continue;
    const double loss = step.check_gradient("trainer.", [&](const Weights& actor) {
      double sum = 0;
      for (std::size_t row = 0; row < kCount; ++row)
        sum -= step.value(weights_in(step.after, "critics.0."), row, action_of(actor, row));
      return sum / kCount;
    });
    CHECK(metrics.at("policy_loss") == Approx(loss));
  }
  CHECK(td3->policy().weights.get<float>("actor.log_std").front() == Approx(std::log(0.1)));
}

JobSettings small_pendulum() {
  JobSettings job{.algorithm = configured("sac"),
                  .env = {"Pendulum-v1"},
                  .model = {.hidden = {8}, .observation_filter = FilterKind::mean_std},
                  .rollout = {.envs = 2, .steps = 10, .lanes = 1}};
  set_keys(job.algorithm,
           "replay_rows=100 learning_starts=30 replay_ratio=0.5 minibatch=300 n_step=2");
  return job;
}

TEST_CASE("SAC goes on from its saved state with the same bits, on any number of threads") {
  JobSettings job = small_pendulum();
  set_keys(job.algorithm, fmt::format("priority_exponent={}", GENERATE(0.0, 0.6)));
  TrainingLoop straight(job, {});
  TrainingLoop restarted(job, {});
  for (int update = 0; update < 8; ++update) {
    restarted.restart({.threads = 1 + update % 3});
    // It acts evenly until its first gradient step, which the second batch earns.
    CHECK(restarted.algorithm().policy().exploration == (update < 2 ? 1 : 0));
    CHECK(straight.update() == restarted.update());
  }
  CHECK((straight.algorithm().save() == restarted.algorithm().save()));
  CHECK(straight.update().at("gradient_steps") == (9 * 20 - 30) * 0.5);
}

TEST_CASE("SAC starts from another run's actor, critics and temperature, unless it fixes that") {
  JobSettings job = small_pendulum();
  TrainingLoop earlier(job, {});
  earlier.update();
  const double tuned = earlier.update().at("temperature");
  CHECK(tuned < 1);

  job.seed = 2;
  const bool tunes = GENERATE(true, false);
  set_keys(job.algorithm, fmt::format("temperature=0.2 tune_temperature={}", tunes));
  TrainingLoop later(job, {});
  later.algorithm().start_from(earlier.algorithm().save());
  CHECK((later.algorithm().weights() == earlier.algorithm().weights()));
  CHECK(later.algorithm().policy().exploration == 0);
  CHECK(later.update().at("temperature") == (tunes ? tuned : 0.2));
  CHECK((later.update().at("temperature") == 0.2) != tunes);

  job.algorithm = configured("ppo");
  CHECK_THROWS_WITH(later.algorithm().start_from(TrainingLoop(job, {}).algorithm().save()),
                    says("1 continuous actions, squashed"));
}

TEST_CASE("SAC refuses spaces that it cannot take, and critics that no checkpoint could hold") {
  constexpr float kEndless = std::numeric_limits<float>::infinity();
  const FlatSpace box = FlatSpace::box({-1, -1}, {1, 1});
  JobSettings job = small_pendulum();
  const auto check = [&](const FlatSpace& seen, const FlatSpace& action) {
    check_sizes(job, {"agent", seen, action});
  };
  CHECK_NOTHROW(check(box, box));
  CHECK_THROWS_WITH(check(box, FlatSpace::discrete(3)), says(R"(Discrete(3); use "dqn")"));
  CHECK_THROWS_WITH(check(box, FlatSpace::composite({2}, {-1}, {1})), says(R"(use "ppo")"));
  CHECK_THROWS_WITH(check(box, FlatSpace::box({0, 0}, {1, kEndless})),
                    says("1 goes from 0 to inf"));
  CHECK_NOTHROW(check(FlatSpace::image(1, 8, 8), box));
  set_keys(job.algorithm, "target_entropy=1.4");
  CHECK_THROWS_WITH(check(box, box), says("more than 1.386 nats"));

  // The actor alone would fit.
  job.model.hidden = {6000, 6000};
  CHECK_THROWS_WITH(make_algorithm(job, {"agent", box, box}, {}), says("the limit is 1500 MB"));
}

TEST_CASE("SAC says what to change when it diverges") {
  JobSettings job = small_pendulum();
  job.train.reward_scale = 1e30;
  TrainingLoop loop(job, {});
  loop.update();
  CHECK_THROWS_WITH(loop.update(), says("the value loss became NaN or infinite in update 2"));
}

}  // namespace literal_sac
}  // namespace
}  // namespace rollq

#include "lib/model/policy.h"

#include <limits>

#include "lib/core/error.h"
#include "lib/core/wire.h"
#include "lib/model/finite.h"
#include "schema/policy_generated.h"
#include "tests/support/catch.h"

namespace rollq {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

Policy sample_policy() {
  const ModelSpec model{{{2}}, {5, 3}, {{Head::gaussian, 4}}, Activation::elu};
  return {"left", 12, model, initial_weights(model, 1, -0.5F), {{1, -2}, {0.5F, 4}}};
}

TEST_CASE("a policy with a critic keeps that critic's layers") {
  Policy policy = sample_policy();
  policy.with_critic = policy.model.critic = true;
  policy.model.critic_hidden = GENERATE(std::vector<int>{}, std::vector{7});
  policy.weights = initial_weights(policy.model, 1);
  const Policy copy = decode_policy(encode_policy(policy));
  CHECK(copy.model == policy.model);
  CHECK(copy.weights == policy.weights);
}

TEST_CASE("orthogonal weights have orthogonal rows or columns, as long as their layer's gain") {
  const ModelSpec model{
      .inputs = {{.size = 5}}, .hidden = {9, 9}, .heads = {{Head::gaussian, 3}}, .critic = true};
  const Columns weights = initial_weights(model, 1, 0, Initialization::orthogonal);
  const auto [name, gain_squared] = GENERATE(table<std::string, double>(
      {{"actor.0", 2}, {"actor.1", 2}, {"actor.2", 1e-4}, {"critic.0", 2}, {"critic.2", 1}}));
  const Column& matrix = weights.at(name + ".weight");
  const std::size_t rows = matrix.rows();
  const std::size_t columns = matrix.row_size();
  const auto element = [&](std::size_t vector, std::size_t i) {
    return matrix.as<float>()[rows <= columns ? vector * columns + i : i * columns + vector];
  };
  for (std::size_t a = 0; a < std::min(rows, columns); ++a) {
    for (std::size_t b = 0; b <= a; ++b) {
      double product = 0;
      for (std::size_t i = 0; i < std::max(rows, columns); ++i)
        product += element(a, i) * element(b, i);
      CHECK(product / gain_squared == Approx(a == b ? 1 : 0).margin(1e-6));
    }
  }
  CHECK(weights.get<float>(name + ".bias")[0] == 0);
  CHECK(initial_weights(model, 1, 0, Initialization::uniform).get<float>(name + ".bias")[0] != 0);
}

TEST_CASE("a policy survives encoding") {
  const Policy policy = sample_policy();
  const Policy copy = decode_policy(encode_policy(policy));
  CHECK(copy.name == "left");
  CHECK(copy.version == 12);
  CHECK(copy.model == policy.model);
  CHECK(copy.weights == policy.weights);
  CHECK(copy.filter == policy.filter);
}

TEST_CASE("a halved policy has the nearest weights of half precision, and all else as it was") {
  Policy policy = sample_policy();
  const std::array exact{1 + 0x1.8p-11F, -0x1.8p-24F, 65'500.0F, -0.333F};
  const std::array rounded{1 + 0x1p-10F, -0x1p-23F, 65'504.0F, -0x1.550p-2F};
  policy.weights.set("actor.log_std", Column::of(exact));
  const Policy half = decode_policy(halved_policy(encode_policy(policy)));
  CHECK(half.weights.at("actor.log_std") == Column::of(rounded));
  CHECK(half.model == policy.model);
  CHECK(half.filter == policy.filter);

  const Column too_large = Column::of(std::array{exact[0], exact[1], -1e9F, exact[3]});
  policy.weights.set("actor.log_std", too_large);
  CHECK(decode_policy(halved_policy(encode_policy(policy))).weights.at("actor.log_std") ==
        too_large);
}

TEST_CASE("a critic does not travel") {
  Policy policy = sample_policy();
  policy.model.critic = true;
  policy.weights = initial_weights(policy.model, 1, -0.5F);
  CHECK(encode_policy(policy) == encode_policy(sample_policy()));
}

TEST_CASE("a head, exploration and a critic that is asked for travel") {
  Policy policy = sample_policy();
  policy.model.head() = GENERATE(Head::action_values, Head::dueling, Head::squashed,
                                 Head::deterministic, Head::gaussian);
  policy.with_critic = policy.model.critic = policy.model.distribution().has_log_probs;
  policy.model.shared_critic = policy.with_critic && GENERATE(false, true);
  policy.weights = initial_weights(policy.model, 1);
  policy.exploration = 0.25F;
  const Policy copy = decode_policy(encode_policy(policy));
  CHECK(copy.model == policy.model);
  CHECK(copy.weights == policy.weights);
  CHECK(copy.exploration == 0.25F);
  CHECK(copy.with_critic == policy.with_critic);
}

TEST_CASE("a policy whose parts do not fit is refused by name") {
  const auto changed = [](auto change) {
    auto message = decode<wire::PolicyT>(encode_policy(sample_policy()));
    change(message);
    return decode_policy(encode(std::move(message)));
  };
  CHECK_THROWS_WITH(changed([](auto& p) { p.hidden[1] = 4; }), says("actor.1.weight"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.hidden[0] = -1; }), says("[-1, 3]"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.hidden.assign(1000, 1); }), says("hidden layers"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.version = -1; }), says("version"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.exploration = 1.5F; }), says("exploration is 1.5"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.head = wire::Head::categorical; }), says("7 arrays"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.head = wire::Head{9}; }), says("head"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.activation = wire::Activation{9}; }),
                    says("activation"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.filter_mean.pop_back(); }), says("1 means"));
  CHECK_THROWS_WITH(changed([](auto& p) { p.filter_scale[0] = kInfinity; }), says("not finite"));
}

TEST_CASE("a cut policy is refused") {
  const Bytes bytes = encode_policy(sample_policy());
  for (std::size_t size = 0; size + 8 < bytes.size(); size += 7) {
    REQUIRE_THROWS_AS(decode_policy(ByteView(bytes).first(size)), FormatError);
  }
}

TEST_CASE("the observation filter shifts, scales and clips each element") {
  std::vector<float> rows{3, -1.5F, -100, 100};
  std::vector<float> copy(4);
  ObservationFilter().apply(rows, copy);
  CHECK(copy == rows);
  sample_policy().filter.apply(rows, rows);
  CHECK(rows == std::vector<float>{1, 2, -10, 10});
}

TEST_CASE("all_finite finds NaN and infinity of either sign") {
  using Limits = std::numeric_limits<float>;
  std::vector<float> values{0, Limits::max(), Limits::lowest(), Limits::denorm_min(), -1};
  CHECK(all_finite(values));
  values[2] = GENERATE(as<float>(), kInfinity, -kInfinity, Limits::quiet_NaN());
  CHECK_FALSE(all_finite(values));
}

}  // namespace
}  // namespace rollq

#include "tests/backends/fused/reference.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace rollq::reference {
namespace {

double activation_of(Activation activation, double x) {
  if (activation == Activation::tanh) return std::tanh(x);
  if (x > 0) return x;
  return activation == Activation::relu ? 0 : std::expm1(x);
}

double derivative_of(Activation activation, double x) {
  if (activation == Activation::tanh) return std::pow(std::cosh(x), -2);
  if (x > 0) return 1;
  return activation == Activation::relu ? 0 : std::exp(x);
}

std::string weight_name(const std::string& network, std::size_t layer, const std::string& kind) {
  return network + "." + std::to_string(layer) + "." + kind;
}

/// What went into each layer, and what came out before the activation.
struct Trace {
  std::vector<Values> inputs;
  std::vector<Values> sums;
  /// For each layer that is normalised, the standard deviation that its sums were divided by.
  Values deviations;
};

/// Returns the standard deviation.
double normalize(Values& sums) {
  const auto count = static_cast<double>(sums.size());
  const double mean = std::accumulate(sums.begin(), sums.end(), 0.0) / count;
  double variance = 0;
  for (const double sum : sums) variance += (sum - mean) * (sum - mean) / count;
  const double deviation = std::sqrt(variance + 1e-5);
  for (double& sum : sums) sum = (sum - mean) / deviation;
  return deviation;
}

/// Multiplies by the Jacobian of that, entry by entry. `x` is its result.
Values before_normalizing(const Values& grads, const Values& x, double deviation) {
  Values before(x.size());
  for (std::size_t i = 0; i < x.size(); ++i) {
    for (std::size_t j = 0; j < x.size(); ++j) {
      before[j] += grads[i] * ((i == j ? 1 : 0) - (1 + x[i] * x[j]) / x.size()) / deviation;
    }
  }
  return before;
}

Trace forward(const Model& model, const std::string& network, const Columns& batch,
              std::size_t row) {
  const auto observation = batch.get<float>(staged::kObservation)
                               .subspan(row * model.spec.input().size, model.spec.input().size);
  Values x(observation.begin(), observation.end());
  Trace trace;
  for (std::size_t layer = 0; layer <= model.spec.hidden.size(); ++layer) {
    const double* weight = model.weights.at(weight_name(network, layer, "weight")).data();
    Values sums = model.weights.at(weight_name(network, layer, "bias"));
    const double* end = x.data() + x.size();
    for (double& sum : sums) {
      for (const double* input = x.data(); input != end; ++input) sum += *weight++ * *input;
    }
    if (model.spec.has_layer_norm(network) && layer < model.spec.hidden.size()) {
      trace.deviations.push_back(normalize(sums));
    }
    trace.inputs.push_back(x);
    trace.sums.push_back(sums);
    x = sums;
    for (double& unit : x) unit = activation_of(model.spec.activation, unit);
  }
  return trace;
}

void backward(const Model& model, const std::string& network, const Trace& trace, Values grads,
              Named& gradient) {
  for (std::size_t layer = trace.sums.size(); layer-- > 0;) {
    if (layer < trace.deviations.size()) {
      grads = before_normalizing(grads, trace.sums[layer], trace.deviations[layer]);
    }
    const double* weight = model.weights.at(weight_name(network, layer, "weight")).data();
    double* by_weight = gradient.at(weight_name(network, layer, "weight")).data();
    double* by_bias = gradient.at(weight_name(network, layer, "bias")).data();
    const double* input = trace.inputs[layer].data();
    const std::size_t inputs = trace.inputs[layer].size();
    Values below(inputs);
    double* by_input = below.data();
    for (const double grad : grads) {
      *by_bias++ += grad;
      for (std::size_t i = 0; i < inputs; ++i) {
        *by_weight++ += grad * input[i];
        by_input[i] += grad * *weight++;
      }
    }
    for (std::size_t i = 0; layer > 0 && i < inputs; ++i) {
      below[i] *= derivative_of(model.spec.activation, trace.sums[layer - 1][i]);
    }
    grads = below;
  }
}

struct Score {
  double log_prob = 0;
  double entropy = 0;
};

/// `log_std` is empty for a categorical head.
Score score_of(const Values& outputs, const Values& log_std, const Column& actions,
               std::size_t row) {
  Score score;
  if (log_std.empty()) {
    double total = 0;
    for (const double logit : outputs) total += std::exp(logit);
    for (const double logit : outputs) {
      score.entropy -= std::exp(logit) / total * (logit - std::log(total));
    }
    score.log_prob = outputs[actions.as<std::int32_t>()[row]] - std::log(total);
    return score;
  }
  const auto action = actions.as<float>().subspan(row * outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const double variance = std::exp(2 * log_std[i]);
    score.log_prob -= std::pow(action[i] - outputs[i], 2) / (2 * variance) +
                      std::log(2 * std::numbers::pi * variance) / 2;
    score.entropy += std::log(2 * std::numbers::pi * std::numbers::e * variance) / 2;
  }
  return score;
}

Values log_std_of(const Model& model) {
  return model.spec.head() == Head::gaussian ? model.weights.at("actor.log_std") : Values{};
}

/// Of `function`, which reads `point`.
template <class Function>
Values central_differences(Values& point, const Function& function) {
  constexpr double kStep = 1e-7;
  Values grads;
  for (double& x : point) {
    const double centre = x;
    x = centre + kStep;
    const double above = function();
    x = centre - kStep;
    grads.push_back((above - function()) / (2 * kStep));
    x = centre;
  }
  return grads;
}

void add_actor_row(const Model& model, const PolicyGradientLoss& loss, const Columns& batch,
                   std::size_t row, double share, Derivation& out) {
  const double proximal = batch.get<float>(staged::kProximalLogProb)[row];
  const double advantage = batch.get<float>(staged::kAdvantage)[row];
  const double weight = batch.get<float>(staged::kWeight)[row];
  const auto policy_loss = [&](double log_prob) {
    if (loss.objective == PolicyGradientLoss::Objective::plain) {
      return -weight * log_prob * advantage;
    }
    const double q = std::exp(log_prob - proximal);
    return -weight *
           std::min(q * advantage, std::clamp(q, 1.0 - loss.clip, 1.0 + loss.clip) * advantage);
  };

  const Trace trace = forward(model, "actor", batch, row);
  const Column& actions = batch.at(staged::kAction);
  Values outputs = trace.sums.back();
  Values log_std = log_std_of(model);
  const auto total = [&] {
    const Score score = score_of(outputs, log_std, actions, row);
    return share * (policy_loss(score.log_prob) - loss.entropy * score.entropy);
  };
  backward(model, "actor", trace, central_differences(outputs, total), out.gradient);
  const Values by_log_std = central_differences(log_std, total);
  for (std::size_t i = 0; i < log_std.size(); ++i)
    out.gradient["actor.log_std"][i] += by_log_std[i];

  const Score score = score_of(outputs, log_std, actions, row);
  const double q = std::exp(score.log_prob - proximal);
  out.statistics.policy_loss += share * policy_loss(score.log_prob);
  out.statistics.entropy += share * score.entropy;
  out.statistics.kl += share * (q - 1 - std::log(q));
  out.statistics.clip_fraction += std::abs(q - 1) > loss.clip ? share : 0;
}

double norm_of(const Named& gradient) {
  double squares = 0;
  for (const auto& [name, values] : gradient) {
    for (const double value : values) squares += value * value;
  }
  return std::sqrt(squares);
}

}  // namespace

Named to_double(const Columns& columns) {
  Named named;
  for (const auto& [name, column] : columns) {
    named[name].assign(column.as<float>().begin(), column.as<float>().end());
  }
  return named;
}

Values Model::outputs(const std::string& network, const Columns& batch, std::size_t row) const {
  return forward(*this, network, batch, row).sums.back();
}

double Model::log_prob(const Columns& batch, std::size_t row) const {
  return score_of(outputs("actor", batch, row), log_std_of(*this), batch.at(staged::kAction), row)
      .log_prob;
}

Derivation differentiate(const Model& model, const PolicyGradientLoss& loss, const Columns& batch,
                         std::span<const std::uint32_t> rows) {
  Derivation out;
  for (const auto& [name, values] : model.weights) out.gradient[name].resize(values.size());
  const double share = 1 / static_cast<double>(rows.size());
  for (const std::uint32_t row : rows) {
    add_actor_row(model, loss, batch, row, share, out);
    if (!model.spec.critic) continue;
    const Trace trace = forward(model, "critic", batch, row);
    const double error = trace.sums.back()[0] - batch.get<float>(staged::kValueTarget)[row];
    backward(model, "critic", trace, {share * loss.value * 2 * error}, out.gradient);
    out.statistics.value_loss += share * error * error;
  }
  out.statistics.gradient_norm = norm_of(out.gradient);
  return out;
}

void Adam::apply(const Named& gradient, const AdamStep& step, Named& weights) {
  const double scale = step.max_gradient_norm > 0
                           ? std::min(1.0, step.max_gradient_norm / (norm_of(gradient) + 1e-6))
                           : 1;
  ++steps;
  for (const auto& [name, grads] : gradient) {
    Values& m = mean[name];
    Values& v = mean_square[name];
    m.resize(grads.size());
    v.resize(grads.size());
    for (std::size_t i = 0; i < grads.size(); ++i) {
      const double g = scale * grads[i];
      m[i] = step.beta1 * m[i] + (1.0 - step.beta1) * g;
      v[i] = step.beta2 * v[i] + (1.0 - step.beta2) * g * g;
      const double m_hat = m[i] / (1 - std::pow(step.beta1, steps));
      const double v_hat = v[i] / (1 - std::pow(step.beta2, steps));
      weights[name][i] -= step.lr * m_hat / (std::sqrt(v_hat) + step.epsilon);
    }
  }
}

}  // namespace rollq::reference

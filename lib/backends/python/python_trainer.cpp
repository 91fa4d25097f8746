// The child holds the model, its optimizer and the staged batch. Calls that give nothing back wait
// for the next step, so a minibatch costs one exchange.
#include <cmath>
#include <variant>

#include "lib/backends/python/descriptions.h"
#include "lib/backends/python/models.h"
#include "lib/backends/python/remote_network.h"
#include "lib/batch/advantages.h"
#include "lib/core/error.h"
#include "lib/core/overloaded.h"
#include "lib/core/text.h"
#include "lib/model/trainer_checks.h"

namespace rollq::python {
namespace {

Json loss_json(const RowLoss& loss) {
  return std::visit(
      Overloaded{[](const PolicyGradientLoss& own) -> Json {
                   return {{"kind", "policy_gradient"},
                           {"clipped", own.objective == PolicyGradientLoss::Objective::clipped},
                           {"clip", own.clip},
                           {"value", own.value},
                           {"entropy", own.entropy},
                           {"value_clip", own.value_clip}};
                 },
                 [](const TemporalDifferenceLoss& own) -> Json {
                   return {{"kind", "temporal_difference"},
                           {"huber", std::isfinite(own.huber) ? Json(own.huber) : Json()},
                           {"conservative", own.conservative},
                           {"errors", !own.errors.empty()}};
                 },
                 [](const BackwardLoss& /*own*/) -> Json { return {{"kind", "backward"}}; }},
      loss);
}

void deliver(const Message& answer, std::string_view name, std::span<float> out) {
  if (out.empty()) return;
  const auto numbers = answer.arrays.get<float>(name);
  if (numbers.size() != out.size()) throw Error("Python answered with the wrong number of rows");
  std::ranges::copy(numbers, out.begin());
}

Json trainer_opening(const ModelSpec& spec, const BackendChoice& choice, const Script& loss) {
  Json values = opening("trainer", spec, choice, loss.is_python() ? loss : spec.script);
  values["loss"] = code_json(loss);
  return values;
}

class PythonTrainer final : public Trainer, private Gradient {
 public:
  PythonTrainer(const ModelSpec& spec, const BackendChoice& choice, const Script& loss)
      : spec_(spec),
        object_(Child::idle_or_new((loss.is_python() ? loss : spec.script).content),
                trainer_opening(spec, choice, loss)),
        network_(object_, 0) {}

  RemoteObject& object() { return object_; }

  void stage(const Columns& batch) override {
    check_staged(spec_, batch);
    Columns known;
    for (const auto& [name, column] : batch) {
      if (holds(staged::kNames, name) || name.starts_with(staged::kUserPrefix)) {
        known.set(name, column);
      }
    }
    object_.defer("stage", {.arrays = known});
  }

  void compute_targets(const Targets& targets) override {
    std::visit([this](const auto& wanted) { stage_targets(wanted); }, targets);
  }

  void forward(const Predictions& out) override {
    check_predictions(spec_, out);
    if (out.log_probs.empty() && out.values.empty() && out.scores.empty()) return;
    const Json wanted{{"log_probs", out.log_probs.size()},
                      {"values", out.values.size()},
                      {"scores", out.scores.size() / spec_.score_size()},
                      {"first_scored", out.first_scored},
                      {"of_target", out.weights == WeightSet::target}};
    const Message answer = object_.call("forward", {wanted});
    deliver(answer, "log_probs", out.log_probs);
    deliver(answer, "values", out.values);
    deliver(answer, "scores", out.scores);
  }

  void input_gradient(std::span<float> /*outputs*/, std::span<float> /*grads*/) override {
    throw FormatError("derivatives by the inputs cannot be had of a model that runs in Python");
  }

  const Gradient& gradient(const RowLoss& loss, std::span<const std::uint32_t> rows) override {
    check_loss(spec_, loss, rows);
    Message call{loss_json(loss)};
    std::ranges::copy(rows, call.arrays.add<std::int64_t>("rows", {std::ssize(rows)}).begin());
    const auto* difference = std::get_if<TemporalDifferenceLoss>(&loss);
    if (difference != nullptr && !difference->errors.empty()) {
      deliver(object_.call("gradient", std::move(call)), "errors", difference->errors);
    } else {
      object_.defer("gradient", std::move(call));
    }
    return *this;
  }

  const Gradient& set_gradient(const Columns& gradient) override {
    Columns own;
    for (const auto& [name, shape] : weight_layout(spec_)) {
      own.set(name, gradient.require(name, DType::f32, shape).clone());
    }
    object_.defer("set_gradient", {.arrays = own});
    return *this;
  }

  void apply(const Gradient& gradient, const AdamStep& step) override {
    if (&gradient != this) throw Error("a trainer can apply only its own gradient");
    object_.call("apply", {adam_json(step)});
  }

  void update_target(float rate) override {
    check_target(spec_);
    object_.defer("update_target", {Json{{"rate", rate}}});
  }

  TrainerMetrics take_metrics() override {
    const Columns answer = object_.call("take_metrics").arrays;
    Metrics means = metrics_in(answer);
    return {{.policy_loss = means["policy_loss"],
             .value_loss = means["value_loss"],
             .entropy = means["entropy"],
             .kl = means["kl"],
             .clip_fraction = means["clip_fraction"],
             .action_value = means["action_value"],
             .conservative_gap = means["conservative_gap"],
             .error_size = means["error_size"],
             .gradient_norm = means["gradient_norm"]},
            advantages_,
            metrics_in(answer.under(staged::kUserPrefix))};
  }

  Columns weights() const override { return network_.weights(); }
  Columns save() const override { return network_.save(); }
  void load(const Columns& state) override { network_.load(state); }

 private:
  Columns read() const override { return object_.call("read_gradient").arrays; }

  void stage_targets(const AdvantageTargets& targets) {
    const Advantages found = advantages_of(targets, predict_batch(*this, targets, spec_.critic));
    stage_standardized(*this, found.terms);
    if (!targets.recomputes) advantages_ = found.metrics;
  }

  void stage_targets(const QTargets& targets) {
    check_target(spec_);
    Message call{Json{{"double", targets.choosing == WeightSet::current}}};
    call.arrays.set("reward", Column::of(targets.rewards));
    call.arrays.set("discount", Column::of(targets.discounts));
    object_.defer("stage_q_targets", std::move(call));
  }

  ModelSpec spec_;
  mutable RemoteObject object_;
  RemoteNetwork network_;
  AdvantageMetrics advantages_;
};

class PythonPostprocessor final : public Postprocessor {
 public:
  PythonPostprocessor(std::string name, RemoteObject& trainer, bool has_loss)
      : name_(std::move(name)), trainer_(trainer), has_loss_(has_loss) {}

  const std::string& name() const override { return name_; }
  bool has_loss() const override { return has_loss_; }

  Columns run(const Columns& episode, std::uint64_t seed) override {
    Message call{Json{{"seed", seed}}};
    for (const auto& [name, column] : episode) {
      // The child has the observations already, as its model sees them.
      if (name != staged::kObservation) call.arrays.set(name, column);
    }
    return trainer_.call("postprocess", std::move(call)).arrays;
  }

 private:
  std::string name_;
  RemoteObject& trainer_;
  bool has_loss_;
};

}  // namespace

std::unique_ptr<Trainer> make_trainer(const ModelSpec& spec, const BackendChoice& choice,
                                      const Script& loss) {
  return std::make_unique<PythonTrainer>(spec, choice, loss);
}

std::unique_ptr<Postprocessor> make_postprocessor(const Script& loss, Trainer& trainer) {
  RemoteObject& object = dynamic_cast<PythonTrainer&>(trainer).object();
  const Json defined = object.call("functions").values;
  if (!defined.at("postprocess").get<bool>()) return nullptr;
  return std::make_unique<PythonPostprocessor>(loss.name.substr(0, loss.name.rfind(':')), object,
                                               defined.at("loss").get<bool>());
}

}  // namespace rollq::python

// The child runs the module, and actions are chosen here, as on every back end.
#include <fmt/format.h>

#include <cstring>
#include <list>

#include "lib/backends/python/child.h"
#include "lib/backends/python/descriptions.h"
#include "lib/backends/python/models.h"
#include "lib/core/error.h"

namespace rollq::python {
namespace {

template <class T>
ByteView bytes_in(std::span<const T> values) {
  return {reinterpret_cast<const std::uint8_t*>(values.data()), values.size_bytes()};
}

/// It keeps its weights, so it can act in whichever child is idle, and outlive any of them.
class PythonActor final : public Actor {
 public:
  PythonActor(ModelSpec spec, const BackendChoice& choice)
      : spec_(std::move(spec)),
        opening_(opening("actor", spec_, {.gpu = choice.gpu}, spec_.script)) {}

  void load(const Columns& weights) override {
    Columns own;
    for (const auto& [name, shape] : weight_layout(spec_)) {
      own.set(name, weights.require(name, DType::f32, shape).clone());
    }
    weights_ = std::move(own);
    if (spec_.log_std_size() > 0) log_std_ = weights_.get<float>("actor.log_std");
    for (Copy& copy : copies_) copy.is_loaded = false;
    // A child that holds no model may be ended at any time.
    if (Child::Lease lease; copies_.empty()) idle_copy(lease);
  }

  void act(const ActorInput& in, const ActorOutput& out) override {
    if (out.log_probs.empty()) return;
    try {
      forward(in, out);
    } catch (const EnvFault& fault) {
      if (!fault.has_died()) throw;
      forward(in, out);
    }
    choose_actions(spec_, outputs_, log_std_, in, out);
  }

 private:
  /// The module in one child.
  struct Copy {
    Copy(const Child::Lease& lease, const Json& values) : object(lease, values) {}

    RemoteObject object;
    bool is_loaded = false;
  };

  Copy& idle_copy(Child::Lease& lease) {
    copies_.remove_if([](const Copy& copy) {
      return copy.object.child()->is_lost() || !copy.object.child()->suits_task();
    });
    for (Copy& copy : copies_) {
      lease.lock = std::unique_lock(copy.object.child()->mutex(), std::try_to_lock);
      if (lease.lock) return copy;
    }
    lease = Child::idle_or_new(spec_.script.content);
    // It may be one that was busy a moment ago.
    for (Copy& copy : copies_) {
      if (copy.object.child() == lease.child) return copy;
    }
    return copies_.emplace_back(lease, opening_);
  }

  void forward(const ActorInput& in, const ActorOutput& out) {
    const std::size_t rows = out.log_probs.size();
    const bool is_bytes = spec_.input().bytes;
    const ByteView observations = is_bytes ? in.bytes : bytes_in(in.observations);
    const ByteView state = bytes_in(in.memory);
    if ((is_bytes ? in.bytes.size() : in.observations.size()) != rows * spec_.input().size ||
        in.memory.size() != rows * spec_.memory_size() || out.memory.size() != in.memory.size()) {
      throw Error(fmt::format("the actor's observations or memory do not fit {} rows", rows));
    }
    Child::Lease lease;
    Copy& copy = idle_copy(lease);
    if (!copy.is_loaded) {
      copy.object.defer("load", {.arrays = weights_});
      copy.object.flush();
      copy.is_loaded = true;
    }

    outputs_.resize(rows * spec_.last_width());
    const std::size_t state_at = aligned(kAlignment + observations.size());
    const std::size_t outputs_at = aligned(state_at + state.size());
    const std::size_t outputs_size = outputs_.size() * sizeof(float);
    Child& child = *copy.object.child();
    std::uint8_t* shared = child.memory().first(outputs_at + outputs_size).data();
    // A module that draws random numbers gets the same ones on any worker.
    const SharedHeader header{
        .actor = copy.object.id(),
        .rows = rows,
        .seed = in.random.empty() ? 0 : in.random.front().key() ^ in.random.front().position()};
    std::memcpy(shared, &header, sizeof header);
    std::ranges::copy(observations, shared + kAlignment);
    std::ranges::copy(state, shared + state_at);
    child.act();
    std::memcpy(outputs_.data(), shared + outputs_at, outputs_size);
    if (!state.empty()) std::memcpy(out.memory.data(), shared + state_at, state.size());
  }

  ModelSpec spec_;
  Json opening_;
  Columns weights_;
  /// The elements of that weight.
  std::span<const float> log_std_;
  std::list<Copy> copies_;
  std::vector<float> outputs_;
};

}  // namespace

std::unique_ptr<Actor> make_actor(const ModelSpec& spec, const BackendChoice& choice) {
  return std::make_unique<PythonActor>(acting_model(spec), choice);
}

}  // namespace rollq::python

#include "lib/hosted/plugin_instance.h"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "lib/core/columns.h"
#include "lib/core/error.h"
#include "lib/env/env_params.h"
#include "lib/env/environment.h"

namespace rollq {
namespace {

void require_success(const char* problem) {
  if (problem != nullptr) throw Error(problem);
}

/// The C library writes to the state that it leaves, so that must not be of an instance that has
/// gone.
void leave_rand_state() {
  alignas(std::int32_t) static std::array<char, 128> spare;
  initstate(1, spare.data(), spare.size());
}

double plugin_param(const RollqInstance* self, const char* name, double fallback) {
  const auto value = nlohmann::json::parse(self->params).value(name, nlohmann::json());
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.contains(kOddNumber)) return std::stod(value[kOddNumber].get<std::string>());
  return value.is_number() ? value.get<double>() : fallback;
}

void plugin_metric(const RollqInstance* self, const char* name, double value) {
  (*static_cast<Metrics*>(self->host))[name] = value;
}

}  // namespace

PluginInstance::PluginInstance(const RollqEnv& library, Identity identity, std::string params)
    : library_(library),
      identity_(std::move(identity)),
      params_(std::move(params)),
      time_limit_(identity_.first_release ? 0 : time_limit_in(params_)) {
  instance_ = {identity_.number, identity_.seed, identity_.folder.c_str(),
               params_.c_str(),  plugin_param,   plugin_metric,
               &metrics_};
  seed_rand(identity_.seed);
  const char* const problem = library_.create(&instance_, &env_);
  leave_rand_state();
  require_success(problem);
  const RollqSeat* seats = nullptr;
  const std::int32_t count = library_.seats(env_, &seats);
  for (std::int32_t seat = 0; seat < count; ++seat) add_seat(seats[seat]);
  turns_.resize(views_.size());
}

PluginInstance::~PluginInstance() {
  library_.destroy(env_);
  leave_rand_state();
}

void PluginInstance::seed_rand(std::uint64_t seed) {
  initstate(static_cast<unsigned>(seed), rand_state_.data(), rand_state_.size());
}

void PluginInstance::add_seat(const RollqSeat& seat) {
  wire::SeatT& sent = seats_.emplace_back();
  sent.agent = seat.agent != nullptr ? seat.agent : "agent";
  sent.observation_shape.assign(seat.observation_shape,
                                seat.observation_shape + (seat.observation_shape[1] == 0 ? 1 : 3));
  sent.image = seat.image != 0;
  sent.choices.assign(seat.choices, seat.choices + seat.parts);
  sent.low.assign(seat.low, seat.low + seat.bounds);
  sent.high.assign(seat.high, seat.high + seat.bounds);
  sent.masked = seat.masked != 0;
  const Seat checked = seat_from(sent);
  View& view = views_.emplace_back();
  view.observation.resize(checked.observation.size());
  view.observation_bytes = {reinterpret_cast<const std::uint8_t*>(view.observation.data()),
                            checked.observation.size() * size_of(checked.observation.dtype)};
  view.mask.resize(sent.masked ? checked.action.mask_size() : 0);
}

void PluginInstance::clear_turns() {
  for (std::size_t seat = 0; seat < turns_.size(); ++seat) {
    turns_[seat] = {nullptr, views_[seat].observation.data(), views_[seat].mask.data()};
  }
}

void PluginInstance::reset(std::uint64_t seed) {
  metrics_.clear();
  steps_ = 0;
  clear_turns();
  seed_rand(seed);
  require_success(library_.reset(env_, seed, turns_.data()));
}

bool PluginInstance::step(const std::vector<const float*>& actions) {
  clear_turns();
  for (std::size_t seat = 0; seat < turns_.size(); ++seat) turns_[seat].action = actions[seat];
  setstate(rand_state_.data());
  require_success(library_.step(env_, turns_.data()));
  const bool is_late = ++steps_ >= time_limit_ && time_limit_ > 0;
  for (RollqTurn& turn : turns_) {
    if (is_late && turn.terminated == 0) turn.truncated = 1;
    if (turn.terminated != 0 || turn.truncated != 0) turn.acts = 0;
  }
  return std::ranges::any_of(turns_, [](const RollqTurn& turn) { return turn.acts != 0; });
}

Bytes PluginInstance::save() const {
  if (library_.save == nullptr || library_.load == nullptr) {
    throw Error("env.save_state is set, but the library has no save and load; remove the key");
  }
  Bytes own(library_.save(env_, nullptr, 0));
  library_.save(env_, own.data(), own.size());
  Columns state;
  state.set("own", Column::of(own));
  state.set("params", Column::of(bytes_of(params_)));
  state.add<std::int64_t>("steps", {1})[0] = steps_;
  for (const auto& [name, value] : metrics_) state.add<double>("metric." + name, {1})[0] = value;
  return encode_columns(state);
}

std::unique_ptr<PluginInstance> PluginInstance::load(const RollqEnv& library, Identity identity,
                                                     ByteView state) {
  const Columns saved = decode_columns(Bytes(state.begin(), state.end()));
  auto loaded = std::make_unique<PluginInstance>(
      library, std::move(identity), std::string(text_of(saved.get<std::uint8_t>("params"))));
  const ByteView own = saved.get<std::uint8_t>("own");
  require_success(library.load(loaded->env_, own.data(), own.size()));
  if (saved.find("steps") != nullptr) loaded->steps_ = saved.get<std::int64_t>("steps", {1})[0];
  for (const auto& [name, value] : saved.under("metric.")) {
    loaded->metrics_[name] = value.as<double>()[0];
  }
  return loaded;
}

}  // namespace rollq

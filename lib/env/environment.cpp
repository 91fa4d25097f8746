#include "lib/env/environment.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <nlohmann/json.hpp>

#include "lib/core/error.h"
#include "lib/core/wire.h"

namespace rollq {
namespace {

constexpr int kMaxStackedFrames = 64;

[[noreturn]] void refuse_seat(const wire::SeatT& seat, std::string_view why) {
  throw FormatError(fmt::format("agent '{:.80}' cannot be trained: {}", seat.agent, why));
}

FlatSpace observation_space_of(const wire::SeatT& seat) {
  std::int64_t size = 1;
  for (const std::int32_t extent : seat.observation_shape) {
    size *= extent;
    if (size >= 1 && size <= kLargestSpace) continue;
    refuse_seat(seat, fmt::format("an observation must have from 1 to {} elements", kLargestSpace));
  }
  const std::vector<std::int32_t>& shape = seat.observation_shape;
  if (shape.size() != 3 && (seat.image || shape.size() != 1)) {
    refuse_seat(seat,
                "its observation's shape must be [channels, height, width], or [numbers] if "
                "it is no image");
  }
  if (seat.image) return FlatSpace::image(shape[0], shape[1], shape[2]);
  constexpr float kUnbounded = std::numeric_limits<float>::infinity();
  const auto count = static_cast<std::size_t>(size);
  FlatSpace space = FlatSpace::box(std::vector(count, -kUnbounded), std::vector(count, kUnbounded));
  space.shape.assign(shape.begin(), shape.end());
  return space;
}

FlatSpace action_space_of(const wire::SeatT& seat) {
  const auto in_order = [](float low, float high) { return low <= high; };
  if (!std::ranges::equal(seat.low, seat.high, in_order)) {
    refuse_seat(seat, "each continuous action needs a low bound, and a high one that is no lower");
  }
  std::int64_t outputs = std::ssize(seat.low);
  for (const std::int32_t choices : seat.choices) {
    if (choices < 1) refuse_seat(seat, fmt::format("an action has {} choices", choices));
    outputs += choices;
  }
  if (outputs < 1 || outputs > kLargestSpace) {
    refuse_seat(
        seat, fmt::format("its action must have from 1 to {} choices and numbers", kLargestSpace));
  }
  return FlatSpace::action(seat.choices, seat.low, seat.high);
}

/// A host writes the rows itself, so they must be those that its spaces call for.
DeclaredSpaces declared_spaces_of(const wire::SeatT& seat, const Seat& rows) {
  DeclaredSpaces declared{parse_space(seat.observation_space), parse_space(seat.action_space)};
  const FlatSpace action = flat_action(declared.action);
  if (flat_observation(declared.observation) == rows.observation && action == rows.action) {
    return declared;
  }
  refuse_seat(seat, fmt::format("its rows are {} and {}, which do not follow from {} and {}",
                                rows.observation.describe(), rows.action.describe(),
                                declared.observation.describe(), declared.action.describe()));
}

wire::SeatT wire_seat_of(const Seat& seat) {
  wire::SeatT sent;
  sent.agent = seat.agent;
  for (const std::int64_t extent : seat.observation.shape) {
    sent.observation_shape.push_back(static_cast<std::int32_t>(extent));
  }
  sent.image = seat.observation.is_image();
  sent.choices = seat.action.choice_counts();
  sent.low = seat.action.low;
  sent.high = seat.action.high;
  sent.frame_stack = seat.frame_stack;
  sent.masked = seat.masked;
  sent.normalized = seat.normalized;
  sent.left_out = seat.left_out;
  if (!seat.declared) return sent;
  sent.observation_space = space_json(seat.declared->observation);
  sent.action_space = space_json(seat.declared->action);
  return sent;
}

std::string atari_json(const AtariSettings& atari) {
  return nlohmann::json{{"preprocess", atari.preprocess},
                        {"frame_size", atari.frame_size},
                        {"frame_skip", atari.frame_skip},
                        {"noop_max", atari.noop_max},
                        {"grayscale", atari.grayscale},
                        {"clip_rewards", atari.clip_rewards},
                        {"end_on_life_loss", atari.end_on_life_loss},
                        {"crop", atari.crop},
                        {"actions", atari.actions}}
      .dump();
}

std::string wrappers_json(const std::vector<WrapperSettings>& wrappers) {
  nlohmann::json list = nlohmann::json::array();
  for (const auto& [name, params] : wrappers) {
    list.push_back({{"name", name}, {"params", nlohmann::json::parse(params)}});
  }
  return list.dump();
}

}  // namespace

std::unique_ptr<wire::EnvironmentT> environment_of(const EnvSettings& env, std::int64_t steps) {
  auto sent = std::make_unique<wire::EnvironmentT>();
  sent->id = env.id;
  sent->params = params_at(env.params, steps);
  if (!is_hosted(env)) return sent;
  sent->kind = static_cast<wire::EnvKind>(env.kind);
  sent->arguments = env.arguments;
  sent->python = env.python;
  sent->requirements = env.requirements;
  sent->callbacks = env.callbacks;
  sent->function = env.function;
  sent->vector = env.vector;
  sent->save_state = env.save_state;
  sent->frame_stack = env.frame_stack;
  sent->first_release = env.first_release;
  sent->channels = static_cast<std::uint8_t>(env.channels);
  sent->unbounded_from = env.unbounded_from;
  sent->timeout_seconds = env.timeout;
  sent->start_timeout_seconds = env.start_timeout;
  if (env.kind == EnvKind::gymnasium) sent->atari = atari_json(env.atari);
  if (is_python(env) && !env.wrappers.empty()) sent->wrappers = wrappers_json(env.wrappers);
  sent->shows_state = env.shows_state;
  if (!env.policy_functions.empty()) {
    sent->policy_functions = nlohmann::json(env.policy_functions).dump();
  }
  if (!env.source) return sent;
  sent->source = std::make_unique<wire::BlobRefT>();
  sent->source->hash = env.source->hash;
  sent->source->size = std::ssize(env.source->sealed);
  if (env.source->sealed.size() <= kLargestInlineSource) sent->source->content = env.source->sealed;
  return sent;
}

Seat seat_from(const wire::SeatT& seat) {
  Seat made{seat.agent, observation_space_of(seat), action_space_of(seat), seat.frame_stack,
            seat.masked};
  made.normalized = seat.normalized;
  made.left_out = seat.left_out;
  if (made.frame_stack < 1 || made.frame_stack > kMaxStackedFrames) {
    refuse_seat(seat, fmt::format("its frame_stack must be from 1 to {}", kMaxStackedFrames));
  }
  if (made.masked && seat.choices.empty()) {
    refuse_seat(seat, "it has an action mask and no discrete action; remove the mask");
  }
  if (!seat.observation_space.empty()) made.declared = declared_spaces_of(seat, made);
  return made;
}

Seat hosted_seat(const wire::SeatT& seat, double unbounded_from) {
  Seat made = seat_from(seat);
  if (unbounded_from <= 0) return made;
  Space action = made.spaces().action;
  drop_large_bounds(action, unbounded_from);
  made.action = flat_action(action);
  if (made.declared) made.declared->action = std::move(action);
  return made;
}

bool same_structure(const EnvSpec& one, const EnvSpec& other) {
  const auto is_alike = [](const Seat& a, const Seat& b) {
    const DeclaredSpaces ours = a.spaces();
    const DeclaredSpaces theirs = b.spaces();
    return a.agent == b.agent && a.has_rows_of(b) &&
           same_structure(ours.observation, theirs.observation) &&
           same_structure(ours.action, theirs.action);
  };
  return one.idles == other.idles && std::ranges::equal(one.seats, other.seats, is_alike);
}

Bytes encode_spec(const EnvSpec& spec) {
  wire::DescriptionT description;
  description.id = spec.id;
  for (const Seat& seat : spec.seats) description.seats.push_back(boxed(wire_seat_of(seat)));
  description.saves_state = spec.saves_state;
  description.idles = spec.idles;
  description.normalizers = wire_normalizers(spec.normalizers);
  description.irreproducible = spec.irreproducible;
  return encode(std::move(description));
}

EnvSpec decode_spec(ByteView description) {
  const auto read = decode<wire::DescriptionT>(description);
  EnvSpec spec{read.id, {}, read.saves_state, read.idles, normalizers_from(read.normalizers)};
  spec.irreproducible = read.irreproducible;
  for (const auto& seat : read.seats) spec.seats.push_back(seat_from(*seat));
  for (Seat& seat : spec.seats) seat.normalized |= normalizes_observations(spec.normalizers);
  if (spec.seats.empty()) throw FormatError("the description of the environment has no agent");
  return spec;
}

}  // namespace rollq

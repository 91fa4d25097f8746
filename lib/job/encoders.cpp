#include "lib/job/encoders.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "lib/core/error.h"
#include "lib/core/nearest.h"
#include "lib/core/text.h"

namespace rollq {
namespace {

/// Further convolutions halve a result whose longer side is over this.
constexpr std::int64_t kLongestEncodedSide = 12;

/// Adds a member without an encoder for each leaf that has elements, in the order of a row.
void add_leaves(const Space& space, const std::string& path, std::vector<MemberSpec>& members) {
  for (const Space* member : space.members_in_row_order()) {
    const std::string name = space.kind == Space::Kind::dict
                                 ? member->name
                                 : std::to_string(member - space.members.data());
    add_leaves(*member, path.empty() ? name : fmt::format("{}.{}", path, name), members);
  }
  if (space.has_members() || space.size() == 0) return;
  MemberSpec& leaf = members.emplace_back(MemberSpec{.name = path, .shape = space.shape});
  if (!is_grid(space)) {
    leaf.shape = {static_cast<std::int64_t>(flat_observation(space).size())};
    return;
  }
  // A log does not say where the channels of a member are.
  leaf.channels_last =
      space.inferred ? has_channels_last(space.shape, Channels::automatic) : space.channels_last;
  leaf.pixels = is_image(space);
}

std::vector<MemberSpec> leaves_of(const Space& observation, const std::string& critic_input = "") {
  std::vector<MemberSpec> members;
  if (observation.kind != Space::Kind::dict) {
    add_leaves(observation, "", members);
    return members;
  }
  for (const Space* member : observation.members_in_row_order()) {
    const std::size_t first = members.size();
    add_leaves(*member, member->name, members);
    for (MemberSpec& leaf : std::span(members).subspan(first)) {
      leaf.critic_only = !critic_input.empty() && member->name == critic_input;
    }
  }
  return members;
}

void check_critic_input(const Space& seen, const std::vector<MemberSpec>& members,
                        const std::string& name) {
  if (std::ranges::all_of(members, &MemberSpec::critic_only)) {
    throw InputError(fmt::format(
        "model.critic_input hides '{}' from the actor, which would then see nothing of {}; remove "
        "the key",
        printable(name), seen.describe()));
  }
  if (name.empty() || std::ranges::any_of(members, &MemberSpec::critic_only)) return;
  throw InputError(fmt::format(
      R"(model.critic_input: the observation {} has no member '{}'; name a member of a Dict, or )"
      R"(write "state" for the state() of a Python environment)",
      seen.describe(), printable(name)));
}

void check_input_names(const Space& seen, const std::vector<MemberSpec>& members,
                       const ModelSettings& model) {
  std::vector<std::string> names(members.size());
  std::ranges::transform(members, names.begin(), &MemberSpec::name);
  for (const auto& [name, encoder] : model.inputs) {
    if (holds(names, name)) continue;
    throw InputError(fmt::format(
        "model.inputs: the observation {} has no array named '{}'; {}", seen.describe(),
        printable(name),
        seen.has_members() ? printable(suggest(name, names))
                           : "it is no Dict or Tuple, so use model.convolutions and model.hidden"));
  }
}

std::vector<Convolution> resolved(const std::vector<Convolution>& convolutions, const Shape& shape,
                                  const Image& image) {
  if (convolutions != kAutoConvolutions) return convolutions;
  return shape.size() < 2 ? std::vector<Convolution>() : convolutions_for(image);
}

EncoderSettings encoder_named(const ModelSettings& model, const std::string& name) {
  const auto found = model.inputs.find(name);
  return found == model.inputs.end() ? EncoderSettings() : found->second;
}

void choose_encoder(MemberSpec& member, const ModelSettings& model) {
  const EncoderSettings own = encoder_named(model, member.name);
  const std::vector<Convolution> none;
  member.convolutions =
      resolved(own.convolutions.value_or(member.pixels ? model.convolutions : none), member.shape,
               member.shape.size() < 2 ? Image() : member.image(1));
  member.hidden = own.hidden.value_or(member.convolutions.empty() ? std::vector<int>()
                                                                  : std::vector{kEncoderWidth});
}

/// Joins neighbours that the same networks take as they are.
std::vector<MemberSpec> with_plain_ones_joined(const std::vector<MemberSpec>& members) {
  std::vector<MemberSpec> joined;
  for (const MemberSpec& member : members) {
    if (!joined.empty() && member.is_plain() && joined.back().is_plain() &&
        member.critic_only == joined.back().critic_only) {
      joined.back().shape = {joined.back().size() + member.size()};
    } else {
      joined.push_back(member);
    }
  }
  return joined;
}

/// The encoder of an observation's only array is the first part of the network.
void encode_whole_row(ModelSpec& spec, const Seat& seat, const ModelSettings& model,
                      const EncoderSettings& own) {
  const Shape& frame = seat.observation.shape;
  spec.input().convolutions =
      resolved(own.convolutions.value_or(model.convolutions), frame,
               frame.size() == 3 ? Image{frame[0], frame[1], frame[2]} : Image());
  if (!spec.input().convolutions.empty()) spec.input().frame = frame;
  const std::vector<int> first = own.hidden.value_or(std::vector<int>());
  spec.hidden.insert(spec.hidden.begin(), first.begin(), first.end());
  if (!spec.critic_hidden) return;
  spec.critic_hidden->insert(spec.critic_hidden->begin(), first.begin(), first.end());
}

}  // namespace

std::vector<Convolution> convolutions_for(const Image& image) {
  std::int64_t shorter = std::min(image.height, image.width);
  std::int64_t longer = std::max(image.height, image.width);
  if (shorter < 5) return {};
  std::vector<Convolution> layers{{16, 3, 1}, {32, 3, 1}};
  if (shorter >= 20) layers = {{16, 4, 2}, {32, 4, 2}};
  if (shorter >= 60) layers = kAtariConvolutions;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    for (std::int64_t* side : {&shorter, &longer}) {
      *side = (*side - layers[i].size) / layers[i].stride + 1;
    }
    if (i + 1 == layers.size() && longer > kLongestEncodedSide && shorter >= 3) {
      layers.push_back({64, 3, 2});
    }
  }
  return layers;
}

std::vector<Image> images_of(const Seat& seat) {
  const Shape& row = seat.observation.shape;
  if (seat.observation.is_image()) return {{row.at(0), row.at(1), row.at(2)}};
  std::vector<Image> images;
  for (const MemberSpec& member : leaves_of(without_mask(seat.spaces().observation))) {
    if (member.pixels) images.push_back(member.image(1));
  }
  return images;
}

void add_encoders(ModelSpec& spec, const Seat& seat, const ModelSettings& model) {
  // A module has no encoders, but a filter must know where its images are.
  if (model.convolutions.empty() && model.inputs.empty() && model.critic_input.empty() &&
      model.module.empty())
    return;
  const Space seen = without_mask(seat.spaces().observation);
  std::vector<MemberSpec> members = leaves_of(seen, model.critic_input);
  check_critic_input(seen, members, model.critic_input);
  check_input_names(seen, members, model);
  if (seen.leaves().size() == 1) {
    return encode_whole_row(spec, seat, model, encoder_named(model, members.front().name));
  }
  const bool has_images = std::ranges::any_of(members, &MemberSpec::pixels);
  if (!has_images && !model.convolutions.empty() && model.convolutions != kAutoConvolutions) {
    throw InputError(fmt::format(
        "model.convolutions are for images, and {} has none; give them to a member with "
        "[model.inputs.NAME], or set model.convolutions = []",
        seen.describe()));
  }
  for (MemberSpec& member : members) choose_encoder(member, model);
  members = with_plain_ones_joined(members);
  if (members.size() > 1 || !members.front().is_plain()) spec.input().members = std::move(members);
  spec.input().critic_input = model.critic_input;
}

}  // namespace rollq

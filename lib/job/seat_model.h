// How a model meets a seat's spaces.
#pragma once

#include <span>

#include "lib/env/env_group.h"
#include "lib/model/model_settings.h"

namespace rollq {

/// The environment's one seat. Throws InputError if it has several.
const Seat& only_seat(const EnvSpec& spec);

/// The network that plays `seat`, but for the content of `model.file`. Throws InputError if the
/// settings do not suit the seat's spaces.
ModelSpec model_for(const Seat& seat, const ModelSettings& model, bool critic);

/// Throws FormatError, describing both, unless `model` takes the seat's observations and gives its
/// actions.
void require_fit(const ModelSpec& model, const Seat& seat,
                 std::string_view env = "its environment");

/// One action of floats in the space's own units. Choices stay as they are. Each other element of
/// `drawn` is clipped to [-1, 1] and stretched over its bounds; one without two finite bounds is
/// only kept within them.
void scale_action(const FlatSpace& space, std::span<const float> drawn, std::span<float> scaled);

}  // namespace rollq

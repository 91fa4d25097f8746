// Which encoder each member of an observation gets.
#pragma once

#include <cstdint>
#include <vector>

#include "lib/env/env_group.h"
#include "lib/model/model_settings.h"

namespace rollq {

/// Mnih et al. 2015.
inline const std::vector<Convolution> kAtariConvolutions{{32, 8, 4}, {64, 4, 2}, {64, 3, 1}};

/// The width of the layer that follows the convolutions of one member, unless a job says otherwise.
constexpr int kEncoderWidth = 256;

/// Convolutions that leave some hundreds or thousands of numbers of an image. Empty for one that is
/// too small to need any.
std::vector<Convolution> convolutions_for(const Image& image);

/// One frame of each image that the seat sees.
std::vector<Image> images_of(const Seat& seat);

/// Gives `spec`, which has the seat's rows and its hidden layers, its convolutions or its members.
/// Throws InputError if the settings name what the seat does not see.
void add_encoders(ModelSpec& spec, const Seat& seat, const ModelSettings& model);

}  // namespace rollq

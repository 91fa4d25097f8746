// An environment's settings and its spec, as they travel.
#pragma once

#include "lib/env/env_group.h"
#include "lib/env/env_settings.h"
#include "schema/description_generated.h"

namespace rollq {

/// Smaller sources travel inside each request. A larger one must be among the task's blobs.
constexpr std::size_t kLargestInlineSource = std::size_t{32} << 10;

/// With its scheduled parameters as they stand after so many steps.
std::unique_ptr<wire::EnvironmentT> environment_of(const EnvSettings& env, std::int64_t steps);

/// Each throws FormatError, saying what is wrong, for a seat that no policy could take.
Seat seat_from(const wire::SeatT& seat);
EnvSpec decode_spec(ByteView description);

/// As seat_from, with bounds of actions from `unbounded_from` on taken for none.
Seat hosted_seat(const wire::SeatT& seat, double unbounded_from);

/// Whether two instances of an environment can stand in for each other.
bool same_structure(const EnvSpec& one, const EnvSpec& other);

/// A Description that holds `spec`.
Bytes encode_spec(const EnvSpec& spec);

}  // namespace rollq

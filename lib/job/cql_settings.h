// The keys of [train] that CQL adds.
#pragma once

namespace rollq {

struct CqlSettings {};

}  // namespace rollq

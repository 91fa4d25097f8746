// The keys of [train] that SAC adds.
#pragma once

namespace rollq {

struct SacSettings {};

}  // namespace rollq

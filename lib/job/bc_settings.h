// The keys of [train] that behaviour cloning adds.
#pragma once

namespace rollq {

struct BcSettings {};

}  // namespace rollq

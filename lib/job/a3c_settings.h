// The keys of [train] that A3C adds.
#pragma once

namespace rollq {

struct A3cSettings {};

}  // namespace rollq

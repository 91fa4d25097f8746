// The keys of [train] that IMPALA adds.
#pragma once

namespace rollq {

struct ImpalaSettings {};

}  // namespace rollq

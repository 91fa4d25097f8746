// The keys of [train] that behaviour cloning adds.
#pragma once

namespace rollq {

struct BcSettings {
  int minibatch = 256;
};

}  // namespace rollq

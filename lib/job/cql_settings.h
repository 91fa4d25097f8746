// The keys of [train] that CQL adds.
#pragma once

namespace rollq {

struct CqlSettings {
  /// The α of Kumar et al. 2020.
  double conservative = 1;
};

}  // namespace rollq

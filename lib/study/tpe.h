// The tree-structured Parzen estimator: Bergstra et al. 2011, "Algorithms for Hyper-Parameter
// Optimization", in the multivariate form of Watanabe 2023, arXiv:2304.11127.
#pragma once

#include "lib/study/search.h"

namespace rollq {

/// Models the best trials and the others, and picks a point that is likely among the first and
/// unlikely among the second. Running and failed trials are among the others. Only the order of
/// the losses matters. The models have a fixed greatest size, however long the history.
Point tpe_search(const SearchQuestion& question);

}  // namespace rollq

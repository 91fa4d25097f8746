#pragma once

namespace rollq {

/// An observation filter keeps its results within this distance of 0.
constexpr float kFilterLimit = 10;

}  // namespace rollq

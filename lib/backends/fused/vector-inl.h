// What all kernels share. Like every *-inl.h here, this is a part of kernels.cpp, which includes it
// once for each instruction set, inside that set's namespace.
//
// Min and Max treat NaN differently on each processor, so kernels compare and select instead.

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
using IndexTag = hn::RebindToSigned<Tag>;

constexpr Tag kTag;
constexpr std::size_t kLanes = hn::MaxLanes(kTag);
static_assert(kLine % kLanes == 0);

HWY_INLINE Vector splat(float value) { return hn::Set(kTag, value); }
HWY_INLINE Vector zeros() { return hn::Zero(kTag); }
HWY_INLINE Vector load(const float* from) { return hn::Load(kTag, from); }
HWY_INLINE void store(Vector values, float* to) { hn::Store(values, kTag, to); }
HWY_INLINE float sum_of(Vector values) { return hn::GetLane(hn::SumOfLanes(kTag, values)); }

/// Zero in all lanes but the first `count`, which may be more than there are.
HWY_INLINE Vector keep_first(std::size_t count, Vector values) {
  return hn::IfThenElseZero(hn::FirstN(kTag, std::min(count, kLanes)), values);
}

/// The coefficients start with the constant one.
template <class... Rest>
HWY_INLINE Vector polynomial(Vector x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return hn::MulAdd(polynomial(x, rest...), x, splat(first));
  }
}

/// exp(x) = power * (1 + excess), for x between -87 and 88.
struct SplitExp {
  Vector power;
  Vector excess;
};

HWY_INLINE SplitExp split_exp(Vector x) {
  // Adding this rounds to a whole number, and leaves that as a biased exponent in the low bits.
  const Vector rounder = splat(0x1.8p23F + 127);
  const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), rounder);
  const Vector twos = hn::Sub(rounded, rounder);
  // ln 2 in two parts, of which the first multiplies exactly.
  constexpr float kCoarse = 0.693359375F;
  constexpr auto kFine = static_cast<float>(std::numbers::ln2 - kCoarse);
  const Vector rest = hn::NegMulAdd(twos, splat(kFine), hn::NegMulAdd(twos, splat(kCoarse), x));
  return {hn::BitCast(kTag, hn::ShiftLeft<23>(hn::BitCast(IndexTag(), rounded))),
          hn::Mul(rest, polynomial(rest, 1, 0.5F, 0.16666543F, 0.041666282F, 0.0083665871F,
                                   0.00139464519F))};
}

/// Below this exp gives zero, which keeps slow subnormal numbers out of what follows.
constexpr float kLowestExponent = -60;

HWY_INLINE Vector exp_of(Vector x) {
  const SplitExp parts = split_exp(x);
  const Vector value = hn::IfThenZeroElse(hn::Lt(x, splat(kLowestExponent)),
                                          hn::MulAdd(parts.power, parts.excess, parts.power));
  return hn::IfThenElse(hn::Gt(x, splat(88.37F)), splat(std::numeric_limits<float>::infinity()),
                        value);
}

/// Highway's Log reads NaN as a large number, so a product with zero brings it back.
HWY_INLINE Vector log_of(Vector x) { return hn::MulAdd(x, zeros(), hn::Log(kTag, x)); }

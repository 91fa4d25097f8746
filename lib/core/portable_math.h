// Elementary functions that give the same bits on every processor and with every C library.
//
// Those of libm do not, so nothing that decides a job's weights may call them. These use only
// operations whose results IEEE 754 fixes. Each is within 4 units in the last place unless it says
// otherwise, and takes infinities and NaN as libm does.
#pragma once

namespace rollq::portable {

double exp(double x);
double log(double x);
double log1p(double x);
double tanh(double x);
double atanh(double x);

/// For a base that is not negative. The error grows in proportion to |exponent * log(base)|.
double pow(double base, double exponent);

struct SinCos {
  double sin;
  double cos;
};

/// Beyond a million radians, the error is that of moving x by a unit in its last place.
SinCos sin_cos(double x);
inline double sin(double x) { return sin_cos(x).sin; }
inline double cos(double x) { return sin_cos(x).cos; }

inline float exp(float x) { return static_cast<float>(exp(double{x})); }
inline float log(float x) { return static_cast<float>(log(double{x})); }
inline float tanh(float x) { return static_cast<float>(tanh(double{x})); }
inline float pow(float base, float exponent) {
  return static_cast<float>(pow(double{base}, double{exponent}));
}

}  // namespace rollq::portable

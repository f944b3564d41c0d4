// Sums over some of a bin's pixels. Each has a weight w, a signal s and a norm n.
#pragma once

namespace ringsum {

// A pixel's part in a row that is the sum of several frames.
struct alignas(8) Share {
  float frames;    // in which the pixel is valid
  float exposure;  // of those, as a fraction of the row's
};

struct Moments {
  double signal = 0;          // w s
  double norm = 0;            // w n
  double weight = 0;          // w
  double variance = 0;        // w^2 times the Poisson or supplied variance
  double norm_squares = 0;    // (w n)^2
  double norm_cubes = 0;      // (w n)^3
  double weight_squares = 0;  // w^2
  double pixels = 0;
};

// The pixels that lie beyond the reach of sigma clipping.
struct Tails {
  double below = 0;  // the sum of w^2 (s - mean n)^2
  double above = 0;
  bool any_between = false;
};

// The values of s / n - mean that sigma clipping keeps.
struct Deviations {
  double low;
  double high;
};

}  // namespace ringsum

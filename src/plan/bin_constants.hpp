// The sums of a bin that do not depend on the pixels' values, only on which pixels are valid.
#pragma once

namespace ringsum {

struct alignas(32) BinConstants {
  double norm = 0;      // sum of w n
  double dark = 0;      // sum of w dark
  double variance = 0;  // sum of w^2, times the user's variance if there is one
  double weights = 0;   // how many there are: a whole number, which tells an empty bin exactly

  BinConstants operator+(const BinConstants& other) const {
    return {norm + other.norm, dark + other.dark, variance + other.variance,
            weights + other.weights};
  }
  BinConstants operator-(const BinConstants& other) const {
    return {norm - other.norm, dark - other.dark, variance - other.variance,
            weights - other.weights};
  }
};

// What is known of a pixel before any frame is seen.
struct PixelConstants {
  float norm;
  float dark;
  float variance;

  BinConstants times(double weight) const {
    return {weight * norm, weight * dark, weight * weight * variance, 1};
  }
};

}  // namespace ringsum

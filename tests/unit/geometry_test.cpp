#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "geometry/arctangent.hpp"

namespace ringsum {
namespace {

TEST(Arctangent, AgreesWithTheLibraryAtEveryAngleAndScale) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> value(-1, 1);
  for (int i = 0; i < 1000000; ++i) {
    const double y = std::ldexp(value(random), i % 3 == 0 ? i % 61 - 30 : 0);
    const double x = value(random);
    const double expected = std::atan2(y, x);
    ASSERT_NEAR(arctangent(y, x), expected, 1e-15 * std::min(1.0, std::abs(expected)))
        << y << ", " << x;
  }
}

TEST(Arctangent, IsExactOnTheAxesAndKeepsTheSignOfZero) {
  for (double y : {-1.0, -0.0, 0.0, 1.0}) {
    for (double x : {-1.0, -0.0, 0.0, 1.0}) {
      EXPECT_EQ(arctangent(y, x), std::atan2(y, x)) << y << ", " << x;
      EXPECT_EQ(std::signbit(arctangent(y, x)), std::signbit(y)) << y << ", " << x;
    }
  }
}

}  // namespace
}  // namespace ringsum

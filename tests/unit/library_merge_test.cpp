// Merging from C++, with frames in memory.
#include <gtest/gtest.h>

#include "ringsum/integrator.hpp"

namespace ringsum {
namespace {

constexpr Shape small_shape{16, 24};

Options one_bin() {
  Options options;
  options.geometry = parse_geometry(R"({"dist": 0.1, "poni1": 8e-4, "poni2": 1e-3,
      "wavelength": 1e-10, "detector_config": {"pixel1": 1e-4, "pixel2": 1e-4}})");
  options.bins = 1;
  options.solid_angle = false;
  options.devices = {"cpu"};
  return options;
}

// Frame k holds first + k in every pixel.
Frames rising_frames(int64_t first) {
  return {small_shape, 3, [first](int64_t index) {
            const auto pixels =
                std::make_shared<std::vector<uint16_t>>(small_shape.pixels(), first + index);
            return Frame{std::as_bytes(std::span(*pixels)), PixelType::uint16, Codec::none, pixels};
          }};
}

TEST(Merge, WeighsEachDetectorByItsOwnNormalization) {
  const Integrator near(one_bin());
  Options of_far = one_bin();
  of_far.normalization = 3;
  const Integrator far(of_far);
  const auto add_far = [&](Options& options) {
    options.merge_with = {{.options = std::make_shared<Options>(far.options()),
                           .frames = std::make_shared<Frames>(rising_frames(30))}};
  };
  const Result result = near.integrate(rising_frames(10), {.change = add_far});
  ASSERT_EQ(result.intensity.rows, 3);
  for (int64_t row = 0; row < 3; ++row) {
    EXPECT_NEAR(result.intensity[row][0], (40.0 + 2.0 * row) / 4, 1e-4);
  }
}

}  // namespace
}  // namespace ringsum

// What only like frames side by side reach on the CPU: LZ4 in lockstep, records that widen within a
// tile, and a baseline of invalid pixels.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "conformance.hpp"

namespace ringsum::conformance {
namespace {

constexpr int64_t stretch_pixels = 2048;

// Counts of at most `bits[stretch]` bits, in patches of varying density, which give LZ4 matches of
// every length and offset. The gap is the same in every frame, and the other flags are not.
template <class T>
EncodedFrame patchy_frame(Random& random, int64_t pixels, const std::vector<int>& bits,
                          PixelType type) {
  std::vector<T> values(pixels);
  for (int64_t pixel = 0; pixel < pixels;) {
    const double lit = random.pick({0.0, 0.002, 0.02, 0.1, 1.0});
    const int64_t period = random.chance(0.3) ? 8 * random.between(1, 40) : pixels;
    const int64_t end = std::min(pixels, pixel + random.between(1, 1500));
    for (; pixel < end; ++pixel) {
      const int most = std::min(bits[pixel / stretch_pixels], std::numeric_limits<T>::digits);
      if (pixel % stretch_pixels >= period) {
        values[pixel] = values[pixel - period];
      } else if (random.chance(lit)) {
        values[pixel] = T(random.bits() >> (64 - most));
      }
    }
  }
  std::fill_n(&values[pixels / 2], 700, T(-1));
  for (int64_t flags = random.pick({0, 5, 400}); flags > 0; --flags) {
    values[random.between(0, pixels - 1)] = T(-1);
  }
  const std::span bytes(reinterpret_cast<const uint8_t*>(values.data()), pixels * sizeof(T));
  return frame_of(encode_bitshuffle_lz4(bytes, sizeof(T)), Encoding::bitshuffle_lz4, {type, 0});
}

std::vector<EncodedFrame> like_frames(Random& random, int64_t pixels, PixelType type) {
  std::vector<int> bits(pixels / stretch_pixels + 1);
  for (int& most : bits) most = random.pick({1, 3, 4, 5, 8, 8, 9, 12, 13, 16, 17, 23});
  std::vector<EncodedFrame> frames(random.pick({16, 23}));
  for (EncodedFrame& frame : frames) {
    frame = visit_pixel_type(type, [&]<class T>(T) {
      return patchy_frame<std::conditional_t<std::is_integral_v<T>, T, int32_t>>(random, pixels,
                                                                                 bits, type);
    });
  }
  return frames;
}

TEST(Lanes, GiveTheReferencesValuesAndTheBitsOfLoneFrames) {
  for (uint64_t seed = 0; seed < 18; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    Recipe recipe = plain_recipe({200, 211}, 200);
    recipe.statistics.errors = random.pick({ErrorModel::none, ErrorModel::poisson});
    if (recipe.statistics.errors == ErrorModel::none) recipe.frames_per_row = random.pick({1, 3});
    const SharedPlan plan = build_plan(recipe, 1);
    const PixelType type =
        std::array{PixelType::uint8, PixelType::int8,   PixelType::uint16,
                   PixelType::int16, PixelType::uint32, PixelType::int32}[seed % 6];
    const auto frames = like_frames(random, plan->pixels(), type);
    const Results wanted = integrate(*open_cpu_engine(plan, "reference", 1), *plan, frames, 1);

    auto kernels = cpu::built_kernels();
    kernels.push_back({&cpu::portable64::kernel, true});
    for (const cpu::BuiltKernel built : kernels) {
      if (!built.runs_here) continue;
      SCOPED_TRACE(built.kernel->name);
      const auto engine = cpu::open_engine(plan, *built.kernel, 1);
      const Results together = integrate(*engine, *plan, frames, 16);
      const Results apart = integrate(*engine, *plan, frames, 1);
      for (size_t frame = 0; frame < frames.size(); ++frame) {
        ASSERT_EQ(together.outcomes[frame].status, FrameStatus::integrated);
        ASSERT_EQ(together.outcomes[frame].invalid_pixels, wanted.outcomes[frame].invalid_pixels);
      }
      for (const auto values : {&Results::intensity, &Results::errors}) {
        for (size_t at = 0; at < (wanted.*values).size(); ++at) {
          const float found = (together.*values)[at], right = (wanted.*values)[at];
          ASSERT_EQ(std::isnan(found), std::isnan(right)) << "value " << at;
          if (std::isnan(right)) continue;
          ASSERT_NEAR(found, right, 1e-6 * std::abs(right)) << "value " << at;
          ASSERT_EQ(found, (apart.*values)[at]) << "value " << at;
        }
      }
    }
  }
}

}  // namespace
}  // namespace ringsum::conformance

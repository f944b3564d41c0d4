// What only like frames side by side reach on the CPU: LZ4 in lockstep, records that widen within a
// tile, nearly dark frames beside bright ones, and a baseline of invalid pixels.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "conformance.hpp"
#include "engine/cpu/frame_lane.hpp"

namespace ringsum::conformance {
namespace {

constexpr int64_t block_pixels = 2048;

// Counts of at most `bits[block]` bits, in patches of varying density, which give LZ4 matches of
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
      const int most = std::min(bits[pixel / block_pixels], std::numeric_limits<T>::digits);
      if (pixel % block_pixels >= period) {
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
  std::vector<int> bits(pixels / block_pixels + 1);
  for (int& most : bits) most = random.pick({1, 2, 3, 4, 5, 8, 8, 9, 10, 11, 12, 13, 16, 17, 23});
  std::vector<EncodedFrame> frames(random.pick({16, 23}));
  for (EncodedFrame& frame : frames) {
    frame = visit_pixel_type(type, [&]<class T>(T) {
      return patchy_frame<std::conditional_t<std::is_integral_v<T>, T, int32_t>>(random, pixels,
                                                                                 bits, type);
    });
  }
  return frames;
}

// A few lit pixels of any value, and perhaps a patch that is too full for its pixels to be listed.
template <class T>
EncodedFrame nearly_dark_frame(Random& random, int64_t pixels, PixelType type, double lit) {
  std::vector<T> values(pixels);
  const int most = std::min(random.pick({1, 2, 11, 31}), std::numeric_limits<T>::digits);
  for (T& value : values) {
    if (random.chance(lit)) value = T(random.bits() >> (64 - most));
  }
  if (random.chance(0.5)) std::fill_n(&values[random.between(0, pixels - 600)], 600, T(3));
  values[random.between(0, pixels - 1)] = T(-1);
  const std::span bytes(reinterpret_cast<const uint8_t*>(values.data()), pixels * sizeof(T));
  return frame_of(encode_bitshuffle_lz4(bytes, sizeof(T), random.pick({0, 0, 0, 16384})),
                  Encoding::bitshuffle_lz4, {type, 0});
}

SharedPlan lanes_plan(Random& random, Shape shape) {
  Recipe recipe = plain_recipe(shape, 200);
  recipe.statistics.errors = random.pick({ErrorModel::none, ErrorModel::poisson});
  return build_plan(recipe, 1);
}

void expect_right_and_alike_in_any_batch(Random& random, const SharedPlan& plan,
                                         const std::vector<EncodedFrame>& frames) {
  Request request;
  if (is_linear(*plan) && random.chance(0.5)) {
    request.row_ends = random_row_ends(random, std::ssize(frames));
  }
  const Results wanted =
      integrate(*open_cpu_engine(plan, "reference", 1), *plan, frames, 1, request);

  auto kernels = cpu::built_kernels();
  kernels.push_back({&cpu::portable64::kernel, true});
  for (const cpu::BuiltKernel built : kernels) {
    if (!built.runs_here) continue;
    SCOPED_TRACE(built.kernel->name);
    const auto engine = cpu::open_engine(plan, *built.kernel, 1);
    const Results together = integrate(*engine, *plan, frames, 16, request);
    const Results apart = integrate(*engine, *plan, frames, 1, request);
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

TEST(Lanes, GiveTheReferencesValuesAndTheBitsOfLoneFrames) {
  for (uint64_t seed = 0; seed < 18; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    const SharedPlan plan = lanes_plan(random, {200, 211});
    expect_right_and_alike_in_any_batch(random, plan,
                                        like_frames(random, plan->pixels(), PixelType(seed % 6)));
  }
}

TEST(Lanes, TakeNearlyDarkFramesPixelByPixelWhateverIsBesideThem) {
  for (uint64_t seed = 0; seed < 21; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    const SharedPlan plan = lanes_plan(random, {400, 411});
    const auto type = PixelType(seed % 7);
    const double brightest = std::array{0.0, 0.01, 0.1}[seed / 7];
    std::vector<EncodedFrame> frames(19);
    for (EncodedFrame& frame : frames) {
      frame = visit_pixel_type(type, [&]<class T>(T) {
        return nearly_dark_frame<T>(random, plan->pixels(), type,
                                    random.pick({1e-4, 1e-3, brightest}));
      });
    }
    expect_right_and_alike_in_any_batch(random, plan, frames);
  }
}

TEST(Lanes, StopListingAFrameThatProvesBright) {
  Random random(0);
  const SharedPlan plan = build_plan(plain_recipe({400, 411}, 10), 1);
  const auto lane = std::make_unique<cpu::FrameLane>();
  cpu::SegmentScratch scratch;
  std::array<cpu::LitPixel, cpu::segment_bytes / cpu::listed_one_in> lit{};
  for (const double share : {0.001, 0.01, 0.5}) {
    FrameOutcome outcome{FrameStatus::integrated, 0, {}};
    lane->start({plan->pixels(), plan->active.data()}, cpu::portable64::kernel,
                nearly_dark_frame<uint16_t>(random, plan->pixels(), PixelType::uint16, share),
                outcome);
    for (int segment = 0; segment < 40 && lane->is_nearly_dark(); ++segment) {
      lane->advance(scratch);
      lane->list_lit(lit.data());
    }
    EXPECT_EQ(lane->is_nearly_dark(), share == 0.001) << share;
  }
}

}  // namespace
}  // namespace ringsum::conformance

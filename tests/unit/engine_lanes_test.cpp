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

// Single counts in a share `lit` of the pixels, any value in a share `bright`, and perhaps a patch.
template <class T>
EncodedFrame faint_frame(Random& random, int64_t pixels, PixelType type, double lit,
                         double bright) {
  std::vector<T> values(pixels);
  const int most = std::min(random.pick({2, 3, 20}), std::numeric_limits<T>::digits);
  const auto anywhere = [&] { return &values[random.between(0, pixels - 1)]; };
  for (int count = int(lit * pixels); count > 0; --count) *anywhere() = 1;
  for (int count = int(bright * pixels); count > 0; --count) {
    *anywhere() = T(random.bits() >> (64 - most));
  }
  if (random.chance(0.2)) std::fill_n(&values[random.between(0, pixels - 600)], 600, T(2));
  *anywhere() = T(-1);
  const std::span bytes(reinterpret_cast<const uint8_t*>(values.data()), pixels * sizeof(T));
  return frame_of(encode_bitshuffle_lz4(bytes, sizeof(T)), Encoding::bitshuffle_lz4, {type, 0});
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
    const Results together = integrate(*engine, *plan, frames, random.pick({19, 32}), request);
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

TEST(Lanes, TakeFaintFramesAsOneBitAndAListWhateverIsBesideThem) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    Recipe recipe = plain_recipe({300, 311}, 200);
    recipe.statistics.errors = seed % 4 == 0 ? ErrorModel::none : ErrorModel::poisson;
    recipe.like_pyfai = seed % 4 == 2;
    if (seed % 4 == 3) recipe.corrections.dark = random_image(random, recipe.frame, 500, 1000);
    const SharedPlan plan = build_plan(recipe, 1);
    const auto type = PixelType(seed % 7);
    std::vector<EncodedFrame> frames(20);
    for (EncodedFrame& frame : frames) {
      const double bright = &frame == &frames.back() ? 0.02 : random.pick({0.0, 0.001});
      frame = visit_pixel_type(type, [&]<class T>(T) {
        return faint_frame<T>(random, plan->pixels(), type, random.pick({0.001, 0.3}), bright);
      });
    }
    expect_right_and_alike_in_any_batch(random, plan, frames);
  }
}

TEST(Lanes, ListLessOfAFrameTheBrighterItProves) {
  Random random(0);
  const SharedPlan plan = build_plan(plain_recipe({400, 411}, 10), 1);
  const auto lane = std::make_unique<cpu::FrameLane>();
  cpu::SegmentScratch scratch;
  std::array<cpu::LitPixel, cpu::segment_bytes / cpu::listed_one_in> lit{};
  const auto bits_kept_for = [&](double single, double bright) {
    FrameOutcome outcome{FrameStatus::integrated, 0, {}};
    lane->start({plan->pixels(), plan->active.data()}, cpu::portable64::kernel,
                faint_frame<uint16_t>(random, plan->pixels(), PixelType::uint16, single, bright),
                outcome);
    for (int at = 0; at < 40 && lane->kept_bits() != cpu::FrameLane::all_kept; ++at) {
      lane->advance(scratch);
      lane->list_lit(lit.data());
    }
    return lane->kept_bits();
  };
  EXPECT_EQ(bits_kept_for(0.0005, 0.0005), 0);
  EXPECT_EQ(bits_kept_for(0.1, 0.001), 1);
  EXPECT_EQ(bits_kept_for(0.1, 0.1), cpu::FrameLane::all_kept);
}

}  // namespace
}  // namespace ringsum::conformance

// Clipping, percentiles and azimuthal errors on the CPU, for frames that are hard on their
// shortcuts.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "conformance.hpp"
#include "engine/cpu/bin_kernel.hpp"

namespace ringsum::conformance {
namespace {

constexpr Shape bins_test_shape{90, 101};

template <class T, class Draw>
EncodedFrame drawn_frame(PixelType type, Draw draw) {
  std::vector<T> values(bins_test_shape.pixels());
  for (size_t pixel = 0; pixel < values.size(); ++pixel) values[pixel] = T(draw(pixel));
  const std::span bytes(reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T));
  return frame_of(encode_bitshuffle_lz4(bytes, sizeof(T)), Encoding::bitshuffle_lz4, {type});
}

// The first eight fit 16 bits, the next eight do only at first, and the rest are floats.
std::vector<EncodedFrame> hard_frames(Random& random) {
  const auto noise = [&] {
    double sum = -6;
    for (int turn = 0; turn < 12; ++turn) sum += random.real(0, 1);
    return sum;
  };
  const auto counts = [&](double mean) {
    return std::max(std::round(mean + std::sqrt(mean) * noise()), 0.0);
  };
  const auto whole = [](auto draw) { return drawn_frame<uint32_t>(PixelType::uint32, draw); };
  const auto real = [](auto draw) { return drawn_frame<float>(PixelType::float32, draw); };
  const auto spotty = [&](double top) {
    return whole([&](size_t) {
      return random.chance(0.02) ? std::pow(top, random.real(0.3, 1)) : counts(20);
    });
  };
  return {whole([&](size_t) { return counts(30); }),
          whole([&](size_t) { return random.chance(0.01); }),
          whole([&](size_t) { return random.chance(0.5); }),
          whole([&](size_t pixel) { return counts(100 + double(pixel) / 10); }),
          whole([&](size_t) { return random.chance(0.97) ? UINT32_MAX : counts(500); }),
          whole([&](size_t pixel) { return pixel == 4000 ? 65534 : 0; }),
          whole([&](size_t) { return 60000 + random.between(0, 1); }),
          spotty(6e4),
          whole([&](size_t) { return 7; }),
          whole([&](size_t pixel) { return pixel == 8000 ? 65535 : counts(9); }),
          whole([&](size_t) { return 16000000 + random.between(-2, 2); }),
          whole([&](size_t pixel) { return pixel % 999 == 0 ? 4e9 : counts(3); }),
          spotty(1e9),
          whole([&](size_t) { return 0; }),
          whole([&](size_t) { return UINT32_MAX; }),
          whole([&](size_t) { return counts(2e5); }),
          real([&](size_t) { return 1e-3 * noise(); }),
          real([&](size_t) { return 0.1; }),
          real([&](size_t) { return random.chance(0.01) ? -1e25 : 1e5 + noise(); })};
}

void expect_within_rounding(const std::vector<float>& found, const std::vector<float>& wanted,
                            const std::vector<float>& intensity) {
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t at = 0; at < found.size(); ++at) {
    ASSERT_EQ(std::isnan(found[at]), std::isnan(wanted[at])) << "value " << at;
    if (std::isnan(wanted[at])) continue;
    ASSERT_NEAR(found[at], wanted[at],
                2.4e-7 * std::abs(wanted[at]) + 1e-12 * std::abs(intensity[at]))
        << "value " << at;
  }
}

TEST(BinByBin, AgreesWithTheReferenceInAnyBatchOnHardFrames) {
  Random random(GTEST_FLAG_GET(random_seed));
  const std::vector<EncodedFrame> frames = hard_frames(random);
  const std::vector<Statistics> all_statistics{{ErrorModel::azimuthal},
                                               {ErrorModel::azimuthal, SigmaClip{3, 9}},
                                               {ErrorModel::poisson, SigmaClip{}},
                                               {ErrorModel::hybrid, SigmaClip{}},
                                               {ErrorModel::poisson, {}, Range{50, 50}},
                                               {ErrorModel::azimuthal, {}, Range{25, 75}},
                                               {ErrorModel::none, {}, Range{99, 100}}};
  for (size_t number = 0; number < 3 * all_statistics.size(); ++number) {
    SCOPED_TRACE("case " + std::to_string(number));
    Recipe recipe = plain_recipe(bins_test_shape, number % 3 == 0 ? 2 : 9);
    recipe.statistics = all_statistics[number / 3];
    // Equal weights and norms make ties.
    recipe.corrections.solid_angle = number % 3 != 0;
    recipe.binning.split = number % 3 == 0 ? Split::none : Split::full;
    if (number % 3 == 2) recipe.corrections.dark = random_image(random, recipe.frame, 0, 2);
    const SharedPlan plan = build_plan(recipe, 1);
    const Results wanted = integrate(*open_cpu_engine(plan, "reference", 1), *plan, frames, 1);
    for (const cpu::BuiltKernel built : cpu::built_kernels()) {
      if (!built.runs_here) continue;
      SCOPED_TRACE(built.kernel->name);
      const auto engine = cpu::open_engine(plan, *built.kernel, 1);
      const Results found = integrate(*engine, *plan, frames, 200);
      expect_within_rounding(found.intensity, wanted.intensity, wanted.intensity);
      expect_within_rounding(found.errors, wanted.errors, wanted.intensity);
      const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
      for (const int64_t batch_rows : {1, 2, 3}) {
        const Results apart = integrate(*engine, *plan, frames, batch_rows);
        ASSERT_TRUE(std::ranges::equal(apart.intensity, found.intensity, {}, bits, bits));
        ASSERT_TRUE(std::ranges::equal(apart.errors, found.errors, {}, bits, bits));
      }
    }
  }
}

// Going bin by bin needs weights of its own, so their memory shows which way a frame went.
TEST(SpreadPass, HandsOnOnlyTheFramesThatLoseDigits) {
  Random random(0);
  const std::vector<EncodedFrame> frames = hard_frames(random);
  Recipe recipe = plain_recipe(bins_test_shape, 9);
  recipe.statistics.errors = ErrorModel::azimuthal;
  recipe.corrections.solid_angle = false;
  const SharedPlan plan = build_plan(recipe, 1);
  const auto engine = open_cpu_engine(plan, "", 1);
  engine->prepare({});
  const int64_t for_one_pass = engine->host_bytes();
  integrate(*engine, *plan, {frames[0], frames[1], frames[7], frames[8], frames[12]}, 200);
  EXPECT_EQ(engine->host_bytes(), for_one_pass);
  integrate(*engine, *plan, {frames[0], frames[10]}, 200);
  EXPECT_GT(engine->host_bytes(), for_one_pass);
}

// 10 % of the mass ends exactly with the eight light pixels, and 80 % with the value 16.
TEST(BinByBin, CutsExactlyBetweenPixelsOfUnequalWeights) {
  std::vector<int32_t> indices(17);
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<float> weights(17, 1);
  std::fill_n(weights.begin(), 8, 0.125F);
  std::vector<uint8_t> values(17);
  std::iota(values.begin(), values.end(), 2);
  PixelTerms terms{Buffer<float>(17)};
  std::ranges::fill(terms.norm, 1);
  const std::vector<int32_t> indptr{0, 17};
  const SharedPlan plan = make_plan(from_csr({indptr, indices, weights}, {1, 17}), std::move(terms),
                                    {reduction_of(1, {.percentile = Range{10, 80}})}, 1);
  const EncodedFrame frame = frame_of(values, Encoding::raw, {PixelType::uint8});
  // The mean of 10 to 16, over an exposure of a half.
  EXPECT_EQ(integrate(*open_cpu_engine(plan, "", 1), *plan, {frame}, 1).intensity[0], 26);
}

// The values that are ranked are found without dividing, and must be those of a division.
TEST(BinByBin, RanksByTheQuotientToTheLastBit) {
  Random random(0);
  std::vector<float> raw(cpu::block_pixels), norm(raw.size()), values(raw.size());
  const std::vector<float> weight(raw.size(), 1);
  std::vector<uint64_t> masses(raw.size());
  const cpu::BinPixels block{raw.size(), raw.data(), weight.data(), norm.data()};
  const auto terms = std::make_unique<cpu::BlockTerms>();
  for (int turn = 0; turn < 4000; ++turn) {
    // Significands that are nearly all ones are the hardest.
    const uint32_t ones = turn % 2 == 0 ? 0 : 0x7ffffc;
    const auto draw = [&] {
      return std::bit_cast<float>(uint32_t(random.between(0x38000000, 0x48000000)) | ones);
    };
    std::ranges::generate(norm, draw);
    std::ranges::generate(raw,
                          [&] { return turn % 4 < 2 ? draw() : float(random.between(0, 999)); });
    for (const cpu::BuiltKernel built : cpu::built_kernels()) {
      if (!built.runs_here) continue;
      built.kernel->bins->make_masses(block, 1, masses.data(), *terms);
      built.kernel->bins->make_block_values(block, masses.data(), *terms, values.data());
      for (size_t at = 0; at < raw.size(); ++at) {
        if (values[at] != raw[at] / norm[at]) FAIL() << raw[at] << " / " << norm[at];
      }
    }
  }
}

}  // namespace
}  // namespace ringsum::conformance

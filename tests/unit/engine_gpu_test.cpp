// What only GPUs do: compressing rows, and taking batches and bins that outgrow their buffers.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "conformance.hpp"
#include "engine/bin_result.hpp"

namespace ringsum::conformance {
namespace {

// Each bin has the next `width` pixels of a one-row frame.
SharedPlan strip_plan(const std::vector<Reduction>& reductions, int32_t width,
                      double least_weight) {
  Random random(0);
  std::vector<int32_t> indptr{0};
  for (const Reduction& one : reductions) {
    for (int64_t bin = 0; bin < one.bins(); ++bin) indptr.push_back(indptr.back() + width);
  }
  std::vector<int32_t> indices(indptr.back());
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<float> weights(indices.size());
  for (float& weight : weights) weight = float(random.real(least_weight, 1));
  PixelTerms terms{Buffer<float>(indices.size())};
  std::ranges::fill(terms.norm, 1);
  return make_plan(from_csr({indptr, indices, weights}, {1, indptr.back()}), std::move(terms),
                   reductions, 1);
}

EncodedFrame frame_of_floats(const std::vector<float>& values) {
  const std::span bytes(reinterpret_cast<const uint8_t*>(values.data()), 4 * values.size());
  return frame_of(encode_bitshuffle_lz4(bytes, 4), Encoding::bitshuffle_lz4, {PixelType::float32});
}

void expect_near(std::span<const float> found, std::span<const float> wanted) {
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t at = 0; at < found.size(); ++at) {
    if (std::isnan(wanted[at]) && std::isnan(found[at])) continue;
    ASSERT_NEAR(found[at], wanted[at], 5e-7 * std::abs(wanted[at])) << "value " << at;
  }
}

class OnGpu : public testing::TestWithParam<Subject> {
 protected:
  static void expect_as_reference(const SharedPlan& plan, const std::vector<EncodedFrame>& frames,
                                  const Request& request = {}) {
    const Results found = integrate(*GetParam().open(plan), *plan, frames, 1000, request);
    const Results wanted = reference(plan, frames, request);
    expect_near(found.intensity, wanted.intensity);
    expect_near(found.errors, wanted.errors);
  }
};

// Stretches of noise, of constants, of rare counts, of repeats and of NaN.
std::vector<float> varied_values(Random& random, int64_t count) {
  std::vector<float> values;
  while (std::ssize(values) < count) {
    const int64_t kind = random.between(0, 4);
    const size_t back = random.between(1, 1000);
    for (int64_t left = random.pick({3, 200, 5000}); left > 0; --left) {
      const float repeat = values.size() < back ? 1 : values[values.size() - back];
      values.push_back(std::array{float(random.real(90, 140)), 7.0F, float(random.chance(0.02)),
                                  repeat, NAN}[kind]);
    }
  }
  values.resize(count);
  return values;
}

TEST_P(OnGpu, CompressesRowsIntoChunksThatLiblz4Reads) {
  Random random(0);
  for (const int64_t bins : {1, 7, 8, 24, 2047, 2048, 2053, 4104, 50001}) {
    SCOPED_TRACE(bins);
    const SharedPlan plan = strip_plan(
        {reduction_of(bins, {ErrorModel::poisson}), reduction_of(5, {ErrorModel::poisson}, "plain"),
         reduction_of(bins + 3, {}, "second")},
        1, 1);
    const int64_t rows = bins == 24 ? 150 : 3;
    std::vector<EncodedFrame> frames(rows);
    for (EncodedFrame& frame : frames) frame = frame_of_floats(varied_values(random, plan->bins()));
    const auto engine = GetParam().open(plan);
    const auto worker = engine->make_worker();
    const std::vector<double> exposures(rows, 1);
    std::vector<FrameOutcome> outcomes(rows);
    std::vector<float> wanted[2], found[2];
    wanted[0] = wanted[1] = found[0] = found[1] = std::vector<float>(rows * plan->bins());
    const auto open = [&](int64_t frame) {
      if (frame == 1) throw FrameError(FrameStatus::missing, "left out");
      return frames[frame];
    };
    worker->integrate({open, exposures, outcomes, wanted[0], wanted[1]});
    std::vector<RowChunks> chunks(3 * rows);
    for (size_t at = 0; at < chunks.size(); ++at) chunks[at].is_wanted = at % 3 != 1;
    Batch batch{open, exposures, outcomes, found[0], found[1]};
    batch.chunks = chunks;
    worker->integrate(batch);

    size_t card_bytes = 0, host_bytes = 0;
    for (size_t at = 0; at < chunks.size(); ++at) {
      const Reduction& reduction = plan->reductions[at % 3];
      for (const int array : {0, 1}) {
        const auto chunk = array == 0 ? chunks[at].intensity : chunks[at].errors;
        ASSERT_EQ(chunk.empty(), at / 3 == 1 || at % 3 == 1 || (at % 3 == 2 && array == 1));
        if (chunk.empty()) continue;
        float* const first = &found[array][at / 3 * plan->bins() + reduction.first_bin];
        const std::span out(reinterpret_cast<uint8_t*>(first), 4 * reduction.bins());
        decode_bitshuffle_lz4(chunk, 4, out);
        card_bytes += chunk.size();
        host_bytes += encode_bitshuffle_lz4(out, 4, 0, 8).size();
      }
    }
    for (const int array : {0, 1}) {
      EXPECT_EQ(std::memcmp(found[array].data(), wanted[array].data(), 4 * found[array].size()), 0);
    }
    EXPECT_LE(card_bytes, host_bytes + host_bytes / 10);
  }
}

// The bins outgrow the list of a bracket's pixels. Samples that lie at even steps are misled by a
// pattern with that step.
TEST_P(OnGpu, FindsPercentilesOfLargeBinsWithTiesAndPatterns) {
  constexpr int32_t width = 128 * 150;
  Random random(0);
  std::vector<float> values;
  for (int kind = 0; kind < 6; ++kind) {
    for (int32_t at = 0; at < width; ++at) {
      const auto noise = float(random.real(100, 200));
      const bool is_sampled = at % 150 == 75;
      values.push_back(std::array{noise, float(random.chance(0.01)), float(random.between(1, 3)),
                                  is_sampled ? 1 / noise : noise, is_sampled ? 1e6F * noise : noise,
                                  is_sampled ? NAN : noise}[kind]);
    }
  }
  for (const Range window : {Range{50, 50}, Range{2, 99.5}}) {
    for (const double least_weight : {0.1, 1.0}) {
      Statistics statistics{ErrorModel::azimuthal};
      statistics.percentile = window;
      expect_as_reference(strip_plan({reduction_of(6, statistics)}, width, least_weight),
                          {frame_of_floats(values)});
    }
  }
}

// 10 % of the mass ends exactly with the eight light pixels, and 80 % with the value 16.
TEST_P(OnGpu, CutsExactlyBetweenPixelsOfUnequalWeights) {
  std::vector<int32_t> indices(17);
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<float> weights(17, 1), values(17);
  std::fill_n(weights.begin(), 8, 0.125F);
  std::iota(values.begin(), values.end(), 2);
  PixelTerms terms{Buffer<float>(17)};
  std::ranges::fill(terms.norm, 1);
  const std::vector<int32_t> indptr{0, 17};
  expect_as_reference(make_plan(from_csr({indptr, indices, weights}, {1, 17}), std::move(terms),
                                {reduction_of(1, {.percentile = Range{10, 80}})}, 1),
                      {frame_of_floats(values)});
}

// A thread's first pixel is the centre of its sums, and here a faint outlier.
TEST_P(OnGpu, KeepsTheSpreadOfLargeCountsBesideHugeOutliers) {
  constexpr int32_t width = 4000;
  Random random(0);
  std::vector<float> values(width);
  for (int32_t at = 0; at < width; ++at)
    values[at] = at < 3 ? 4e9F : float(random.between(1000000, 1000009));
  for (const bool clips : {false, true}) {
    Statistics statistics{ErrorModel::azimuthal};
    if (clips) statistics.sigma_clip = SigmaClip{3, 5};
    expect_as_reference(strip_plan({reduction_of(1, statistics)}, width, 0),
                        {frame_of_floats(values)});
  }
}

// Around the limit of what one thread lists, with a masked gap that repeats in every plane.
TEST_P(OnGpu, AddsNearlyDarkFramesBitByBit) {
  Recipe recipe = plain_recipe({40, 1000}, 50);
  recipe.statistics.errors = ErrorModel::poisson;
  Mask mask{recipe.frame, std::vector<uint8_t>(40000)};
  for (size_t pixel = 0; pixel < 40000; ++pixel) mask.values[pixel] = pixel % 1000 / 12 == 40;
  recipe.corrections.mask = mask;
  Random random(0);
  std::vector<EncodedFrame> frames;
  for (int index = 0; index < 60; ++index) {
    const PixelFormat format{PixelType(index / 10)};
    const double lit = random.pick({0.0005, 0.005, 0.015}) * pixel_bytes(format.type);
    visit_pixel_type(format.type, [&]<class T>(T) {
      std::vector<T> values(40000);
      for (size_t pixel = 0; pixel < values.size(); ++pixel) {
        if (random.chance(lit)) values[pixel] = T(random.chance(0.9) ? 1 : random.between(2, 9));
        if (mask.values[pixel] != 0 || random.chance(3e-5)) values[pixel] = T(-1);
      }
      const std::span bytes(reinterpret_cast<const uint8_t*>(values.data()), 40000 * sizeof(T));
      frames.push_back(
          frame_of(encode_bitshuffle_lz4(bytes, sizeof(T)), Encoding::bitshuffle_lz4, format));
    });
  }
  const SharedPlan plan = build_plan(recipe, 1);
  const Results found = integrate(*GetParam().open(plan), *plan, frames, 60);
  const Results wanted = reference(plan, frames);
  for (size_t at = 0; at < wanted.intensity.size(); ++at) {
    if (std::isnan(wanted.intensity[at])) continue;
    // Where -1 is a count, terms cancel.
    ASSERT_NEAR(found.intensity[at], wanted.intensity[at],
                5e-7 * wanted.errors[at] + 5e-7 * std::abs(wanted.intensity[at]))
        << at;
  }
  expect_near(found.errors, wanted.errors);
}

// Most bins count nothing, so that their errors come from the pixels that were ever valid.
std::vector<EncodedFrame> faint_frames(int64_t pixels, int64_t count) {
  Random random(0);
  std::vector<EncodedFrame> frames(count);
  for (EncodedFrame& frame : frames) {
    std::vector<float> values(pixels);
    for (int64_t at = 0; at < pixels; ++at) {
      values[at] = at % 7 == 0 || random.chance(0.3) ? NAN : float(random.chance(0.001));
    }
    frame = frame_of_floats(values);
  }
  return frames;
}

TEST_P(OnGpu, AddsRowsThatAreLongerThanItsSums) {
  for (const ErrorModel errors : {ErrorModel::poisson, ErrorModel::azimuthal}) {
    const SharedPlan plan = strip_plan({reduction_of(30, {errors})}, 4, 0.5);
    expect_as_reference(plan, faint_frames(plan->pixels(), 303), {.row_ends = {2, 300, 303}});
  }
}

TEST_P(OnGpu, GivesTheSumsOfPiecesAndTellsOfNegativePixels) {
  const SharedPlan plan = strip_plan({reduction_of(30, {ErrorModel::poisson})}, 4, 0.5);
  auto frames = faint_frames(plan->pixels(), 5);
  frames.push_back(frame_of_floats(std::vector<float>(plan->pixels(), -1)));
  const std::vector<int64_t> row_ends{2, 5, 6};
  const std::vector<double> exposures{0.5, 0.75, 1, 1.25, 1.5, 0.5};
  std::vector<FrameOutcome> outcomes(frames.size());
  std::vector<BinSums> found(3 * plan->bins());
  Batch batch{
      [&](int64_t frame) { return frames[frame]; }, exposures, outcomes, {}, {}, row_ends, found};
  batch.has_pieces = true;
  GetParam().open(plan)->make_worker()->integrate(batch);

  const std::vector<BinSums> wanted = reference(plan, frames, {row_ends, true}).sums;
  for (size_t at = 0; at < wanted.size(); ++at) {
    for (const auto sum :
         {&BinSums::signal, &BinSums::variance, &BinSums::norm, &BinSums::least_variance}) {
      ASSERT_NEAR(found[at].*sum, wanted[at].*sum, 5e-7 * std::abs(wanted[at].*sum)) << at;
    }
  }
  for (size_t frame = 0; frame < frames.size(); ++frame) {
    EXPECT_EQ(outcomes[frame].may_be_negative, frame == 5);
  }
}

std::vector<Subject> gpu_subjects() {
  std::vector<Subject> all = subjects();
  std::erase_if(all, [](const Subject& one) { return one.is_cpu; });
  return all;
}

INSTANTIATE_TEST_SUITE_P(Engines, OnGpu, testing::ValuesIn(gpu_subjects()),
                         [](const auto& instance) { return instance.param.name; });
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(OnGpu);

}  // namespace
}  // namespace ringsum::conformance

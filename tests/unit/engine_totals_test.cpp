// Each pixel's totals over a stack, against plain loops.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "conformance.hpp"
#include "engine/pixel_totals.hpp"

namespace ringsum::conformance {
namespace {

// For each pixel, its valid values in order.
std::vector<std::vector<double>> valid_values(const std::vector<EncodedFrame>& frames,
                                              const PixelJob& job) {
  std::vector<std::vector<double>> values(job.shape.pixels());
  for (const EncodedFrame& frame : frames) {
    if (!frame.bytes) continue;
    visit_pixel_type(frame.format.type, [&]<class T>(T value) {
      const std::span stored(frame.bytes->data(), frame.bytes->size());
      std::vector<uint8_t> bytes(stored.begin(), stored.end());
      bytes.resize(values.size() * sizeof value);
      if (frame.encoding != Encoding::raw) decode_bitshuffle_lz4(stored, sizeof value, bytes);
      for (size_t pixel = 0; pixel < values.size(); ++pixel) {
        std::memcpy(&value, &bytes[pixel * sizeof value], sizeof value);
        if (!job.mask.empty() && job.mask.values[pixel] != 0) continue;
        if (judge_pixel(value, frame.format, job.rules) != PixelState::valid) continue;
        values[pixel].push_back(value);
      }
    });
  }
  return values;
}

void expect_totals(const PixelTotals& found, const std::vector<std::vector<double>>& values,
                   PixelTotal total) {
  for (size_t pixel = 0; pixel < values.size(); ++pixel) {
    const std::vector<double>& own = values[pixel];
    ASSERT_EQ(found.counts[pixel], std::ssize(own)) << "pixel " << pixel;
    if (own.empty()) continue;
    double sum = 0, squares = 0;
    for (const double value : own) sum += value;
    for (const double value : own) squares += std::pow(value - sum / double(own.size()), 2);
    if (total == PixelTotal::squared_deviations) {
      ASSERT_NEAR(found.values[pixel], squares, 1e-9 * squares + 1e-9) << "pixel " << pixel;
    } else {
      ASSERT_EQ(found.values[pixel], total == PixelTotal::sum ? sum : std::ranges::max(own))
          << "pixel " << pixel;
    }
  }
}

TEST(PixelTotals, AgreeWithPlainLoopsOnEveryKernel) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    PixelJob job{{random.between(1, 90), random.between(2, 130)}, random.pick({1, 16, 37})};
    const auto frames = random_frames(random, job.shape.pixels(), job.frames);
    job.open_frame = [&](int64_t frame) {
      if (!frames[frame].bytes) throw FrameError(FrameStatus::missing, "left out");
      return frames[frame];
    };
    if (random.chance(0.4)) job.mask = {job.shape, std::vector<uint8_t>(job.shape.pixels())};
    for (uint8_t& masked : job.mask.values) masked = random.chance(0.1) ? 7 : 0;
    if (seed % 3 == 2) job.total = seed % 2 ? PixelTotal::maximum : PixelTotal::squared_deviations;
    const auto values = valid_values(frames, job);
    for (const CpuKernel& kernel : cpu_kernels()) {
      if (!kernel.runs_here || kernel.name == "reference") continue;
      SCOPED_TRACE(kernel.name);
      job.kernel = kernel.name;
      job.threads = int(random.between(1, 3));
      expect_totals(total_pixels(job), values, job.total);
    }
  }
}

TEST(PixelTotals, CarryThroughEveryBitOfSixteenFullFrames) {
  for (const uint32_t value : {1U, 0xfffU, 0xffffU, 0x7ffffffU, 0xfffffffU, 0xfffffff0U}) {
    const std::vector<uint32_t> pixels(4096, value);
    EncodedFrame frame = frame_of(
        encode_bitshuffle_lz4({reinterpret_cast<const uint8_t*>(pixels.data()), 4 * 4096}, 4),
        Encoding::bitshuffle_lz4, {});
    const PixelTotals found = total_pixels({{64, 64}, 16, [&](int64_t) { return frame; }});
    EXPECT_EQ(std::count(found.values.begin(), found.values.end(), 16.0 * value), 4096) << value;
  }
}

// Their exponents differ so much that any other order of addition would show.
TEST(PixelTotals, AddFloatsInOrderWhateverTheThreads) {
  Random random(0);
  PixelJob job{{50, 100}, 150};
  std::vector<EncodedFrame> frames(job.frames);
  for (EncodedFrame& frame : frames) {
    std::vector<float> values(job.shape.pixels());
    for (float& value : values) value = float(std::exp(random.real(-30, 30)));
    const auto* const bytes = reinterpret_cast<const uint8_t*>(values.data());
    frame = frame_of({bytes, bytes + 4 * values.size()}, Encoding::raw, {PixelType::float32});
  }
  job.open_frame = [&](int64_t frame) { return frames[frame]; };
  job.threads = 7;
  expect_totals(total_pixels(job), valid_values(frames, job), PixelTotal::sum);

  // The threads behind one that fails do not wait for ever.
  job.open_frame = [&](int64_t frame) {
    return frame == 20 ? throw RunError("lost") : frames[frame];
  };
  EXPECT_THROW(total_pixels(job), RunError);
}

}  // namespace
}  // namespace ringsum::conformance

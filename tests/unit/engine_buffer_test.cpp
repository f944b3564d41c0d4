// Devices that allow only small buffers.
#include <gtest/gtest.h>

#include "conformance.hpp"

namespace ringsum::conformance {
namespace {

// As strict as OpenCL's specification lets a driver be.
struct SmallBuffers final : gpu::Device {
  SmallBuffers(const gpu::Device& whole, size_t bytes) : real(whole), most(bytes) {}

  std::string kernel_name() const override { return real.kernel_name(); }
  bool has_float64() const override { return real.has_float64(); }
  size_t memory_bytes() const override { return real.memory_bytes(); }
  size_t most_buffer_bytes() const override { return most; }
  gpu::Memory allocate(size_t bytes) const override { return real.allocate(allowed(bytes)); }
  gpu::Memory pin(size_t bytes) const override { return real.pin(allowed(bytes)); }
  std::unique_ptr<gpu::Queue> make_queue() const override { return real.make_queue(); }

  size_t allowed(size_t bytes) const {
    if (bytes > most) throw DeviceError("the buffer is too large");
    return bytes;
  }

  const gpu::Device& real;
  size_t most;
};

TEST(SmallBuffers, MakeBatchesShorterAndLeaveTheResult) {
  const std::vector<Gpu> gpus = find_gpus(GpuApi::opencl).gpus;
  if (gpus.empty()) GTEST_SKIP() << "there is no OpenCL device";
  Recipe recipe = plain_recipe({40, 50}, 500);
  recipe.binning.azimuthal_bins = 100;
  recipe.statistics.errors = ErrorModel::poisson;
  const SharedPlan plan = build_plan(recipe, 1);
  Random random(0);
  std::vector<EncodedFrame> frames(20);
  for (EncodedFrame& frame : frames) {
    frame = frame_of(random_pixels<uint32_t>(random, plan->pixels(), 9, 1, false), Encoding::raw,
                     {PixelType::uint32});
  }

  const gpu::Device& device = gpu::start_device(gpus[0]);
  const SmallBuffers small(device, size_t{32} << 20);
  const auto usual = gpu::open_engine(plan, device, "usual", 1);
  const auto limited = gpu::open_engine(plan, small, "limited", 1);
  EXPECT_LT(limited->batch_rows(), std::ssize(frames));
  const Results wanted = integrate(*usual, *plan, frames, std::ssize(frames));
  const Results found = integrate(*limited, *plan, frames, std::ssize(frames));
  int64_t compared = 0;
  for (size_t at = 0; at < wanted.intensity.size(); ++at) {
    if (!(wanted.intensity[at] > 0)) continue;
    ASSERT_NEAR(found.intensity[at], wanted.intensity[at], 1e-5 * wanted.intensity[at]);
    ++compared;
  }
  EXPECT_GT(compared, plan->pixels());
}

TEST(SmallBuffers, OneThatIsTooLargeNamesTheLimit) {
  const std::vector<Gpu> gpus = find_gpus(GpuApi::opencl).gpus;
  if (gpus.empty()) GTEST_SKIP() << "there is no OpenCL device";
  const gpu::Device& device = gpu::start_device(gpus[0]);
  try {
    device.allocate(device.most_buffer_bytes() + 1);
    FAIL() << "it was granted";
  } catch (const DeviceError& error) {
    EXPECT_NE(std::string(error.what()).find("MAX_MEM_ALLOC_SIZE"), std::string::npos);
  }
}

}  // namespace
}  // namespace ringsum::conformance

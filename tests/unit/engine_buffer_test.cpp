// A card's memory: buffers that plans share, budgets, and devices that allow only small buffers.
#include <gtest/gtest.h>

#include <atomic>

#include "common/parallel.hpp"
#include "conformance.hpp"

namespace ringsum::conformance {
namespace {

// As strict as OpenCL's specification lets a driver be. It counts what it hands out.
struct SmallBuffers final : gpu::Device {
  SmallBuffers(const gpu::Device& whole, size_t bytes) : real(whole), most(bytes) {}

  std::string kernel_name() const override { return real.kernel_name(); }
  bool has_float64() const override { return real.has_float64(); }
  size_t memory_bytes() const override { return real.memory_bytes(); }
  size_t most_buffer_bytes() const override { return most; }
  gpu::Memory allocate(size_t bytes) const override {
    const gpu::Memory memory = real.allocate(allowed(bytes));
    const std::scoped_lock lock(mutex);
    peak = std::max(peak, in_use += int64_t(bytes));
    return {{memory.handle.get(), [this, memory](void*) { in_use -= int64_t(memory.size); }},
            bytes};
  }
  gpu::Memory pin(size_t bytes) const override { return real.pin(allowed(bytes)); }
  std::unique_ptr<gpu::Queue> make_queue() const override { return real.make_queue(); }

  size_t allowed(size_t bytes) const {
    if (bytes > most) throw DeviceError("the buffer is too large");
    ++allocations;
    return bytes;
  }

  const gpu::Device& real;
  size_t most;
  mutable std::mutex mutex;
  mutable std::atomic<int64_t> in_use = 0;
  mutable std::atomic<int64_t> allocations = 0;  // pinned ones too
  mutable int64_t peak = 0;
};

std::unique_ptr<Engine> engine_on(const gpu::Device& device, const SharedPlan& plan) {
  return gpu::open_engine(plan, std::make_shared<gpu::WorkspacePool>(device), "card", 1,
                          plenty_of_card_bytes);
}

std::vector<EncodedFrame> bright_frames(int64_t pixels, int64_t count) {
  Random random(0);
  std::vector<EncodedFrame> frames(count);
  for (EncodedFrame& frame : frames) {
    frame = frame_of(random_pixels<uint32_t>(random, pixels, 9, 1, false), Encoding::raw,
                     {PixelType::uint32});
  }
  return frames;
}

TEST(CardMemory, ASecondPlanCostsOnlyItsWeights) {
  const std::vector<Gpu> gpus = find_gpus(GpuApi::opencl).gpus;
  if (gpus.empty()) GTEST_SKIP() << "there is no OpenCL device";
  const SmallBuffers card(gpu::start_device(gpus[0]), size_t{1} << 30);
  const auto pool = std::make_shared<gpu::WorkspacePool>(card);
  const auto frames = bright_frames(2000, 3);
  const auto open_and_run = [&](int64_t bins) {
    const SharedPlan plan = build_plan(plain_recipe({40, 50}, bins), 1);
    auto engine = gpu::open_engine(plan, pool, "card", 1, plenty_of_card_bytes);
    integrate(*engine, *plan, frames, 3);
    return engine;
  };
  const auto first = open_and_run(30);
  const int64_t allocations = card.allocations;
  const int64_t in_use = card.in_use;
  const auto second = open_and_run(20);
  EXPECT_EQ(card.allocations, allocations + 1);
  EXPECT_EQ(card.in_use, in_use + second->card_bytes());
}

TEST(CardMemory, ThreadsKeepWithinTheBudget) {
  const std::vector<Gpu> gpus = find_gpus(GpuApi::opencl).gpus;
  if (gpus.empty()) GTEST_SKIP() << "there is no OpenCL device";
  Recipe recipe = plain_recipe({40, 50}, 500);
  recipe.binning.second_bins = 100;
  const SharedPlan plan = build_plan(recipe, 1);
  const auto frames = bright_frames(plan->pixels(), 4);
  const SmallBuffers card(gpu::start_device(gpus[0]), size_t{1} << 30);
  constexpr int64_t budget = 150 << 20;  // unchecked, each of the threads would take 90 MB
  const auto engine =
      gpu::open_engine(plan, std::make_shared<gpu::WorkspacePool>(card), "card", 1, budget);
  parallel_for(6, 6, [&](int64_t, int) { integrate(*engine, *plan, frames, 4); });
  EXPECT_GT(card.peak, engine->card_bytes());
  EXPECT_LE(card.peak, budget);
}

TEST(SmallBuffers, MakeBatchesShorterAndLeaveTheResult) {
  const std::vector<Gpu> gpus = find_gpus(GpuApi::opencl).gpus;
  if (gpus.empty()) GTEST_SKIP() << "there is no OpenCL device";
  Recipe recipe = plain_recipe({40, 50}, 500);
  recipe.binning.second_bins = 100;
  recipe.statistics.errors = ErrorModel::poisson;
  const SharedPlan plan = build_plan(recipe, 1);
  const auto frames = bright_frames(plan->pixels(), 20);

  const gpu::Device& device = gpu::start_device(gpus[0]);
  const SmallBuffers small(device, size_t{32} << 20);
  const auto usual = engine_on(device, plan);
  const auto limited = engine_on(small, plan);
  EXPECT_LT(limited->batch_rows(1), std::ssize(frames));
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

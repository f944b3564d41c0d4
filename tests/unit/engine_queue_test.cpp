// Queues of one device, each driven by a thread of its own.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "engine/gpu/device.hpp"

namespace ringsum::gpu {
namespace {

// Adds an image to its sums with ever more groups, and counts the sums that missed a turn.
int64_t wrong_sums(const Device& device, std::atomic<uint32_t>& groups) {
  constexpr uint32_t turns = 50;
  Launch launch{};
  launch.plan.pixels = group_size;
  launch.count = 1;
  BufferLayout layout;
  launch.work.frames = layout.add<FrameTerms>(1);
  launch.work.pixel_sums = layout.add<PixelSum>(group_size);
  const Memory zeros = device.allocate(layout.size()), work = device.allocate(layout.size());
  std::vector<PixelSum> sums(group_size);

  const auto queue = device.make_queue();
  queue->clear(zeros, 0, zeros.size);
  queue->clear(work, 0, work.size);
  Buffers buffers{};
  buffers[index_buffer] = buffers[image_buffer] = zeros.handle.get();
  buffers[work_buffer] = work.handle.get();
  for (uint32_t turn = 0; turn < turns; ++turn) {
    queue->launch(EntryPoint::add_images, {++groups, group_size}, buffers, launch);
  }
  queue->read(work, launch.work.pixel_sums,
              {reinterpret_cast<uint8_t*>(sums.data()), sums.size() * sizeof(PixelSum)});
  queue->wait();
  return std::ranges::count_if(sums, [&](const PixelSum& sum) {
    return from_real(sum.frames, device.has_float64()) != turns;
  });
}

TEST(Queues, RunOneKernelOnGridsOfManySizes) {
  std::vector<Gpu> gpus = find_gpus(GpuApi::cuda).gpus;
  std::ranges::copy(find_gpus(GpuApi::opencl).gpus, std::back_inserter(gpus));
  if (gpus.empty()) GTEST_SKIP() << "there is no CUDA or OpenCL device";
  for (const Gpu& gpu : gpus) {
    std::atomic<uint32_t> groups = 20000;
    std::vector<std::future<int64_t>> threads(8);
    for (auto& thread : threads) {
      thread =
          std::async(std::launch::async, [&] { return wrong_sums(start_device(gpu), groups); });
    }
    for (auto& thread : threads) EXPECT_EQ(thread.get(), 0) << gpu.name();
  }
}

}  // namespace
}  // namespace ringsum::gpu

#include "engine/gpu/measure.hpp"

#include <atomic>
#include <chrono>
#include <deque>
#include <numeric>
#include <vector>

#include "common/parallel.hpp"
#include "engine/gpu/workspace.hpp"

namespace ringsum {
namespace {

using Clock = std::chrono::steady_clock;
using gpu::Workspace;

// Repeats `step` on every workspace at once, after a turn to warm up. It returns how much it did.
double rate_of(std::deque<Workspace>& workspaces, double seconds,
               const std::function<int64_t(int64_t)>& step) {
  const auto count = int(workspaces.size());
  parallel_for(count, count, [&](int64_t own, int) {
    step(own);
    workspaces[own].queue->wait();
  });
  std::atomic<int64_t> done = 0;
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  parallel_for(count, count, [&](int64_t own, int) {
    do {
      done += step(own);
    } while (elapsed() < seconds);
    workspaces[own].queue->wait();
  });
  return double(done) / elapsed();
}

double bus_rate(const gpu::Device& device, std::deque<Workspace>& workspaces, double seconds) {
  constexpr size_t bytes = size_t{16} << 20;
  const gpu::Memory from = device.pin(bytes);
  std::fill_n(from.pinned_bytes(), bytes, 1);
  std::vector<gpu::Memory> to(workspaces.size());
  for (gpu::Memory& memory : to) memory = device.allocate(bytes);
  return rate_of(workspaces, seconds, [&](int64_t own) {
    workspaces[own].queue->write(to[own], 0, {from.pinned_bytes(), bytes});
    workspaces[own].queue->wait();
    return bytes;
  });
}

}  // namespace

GpuRates measure_gpu(const std::shared_ptr<const Plan>& plan, const Gpu& gpu,
                     const std::function<EncodedFrame(int64_t)>& open_frame, int64_t frames,
                     int threads, double seconds) {
  const gpu::Device& device = gpu::start_device(gpu);
  const gpu::DevicePlan on_card(*plan, device, gpu::takes_single_pass(*plan, {}), threads);
  const int64_t spare_bytes = int64_t(device.memory_bytes() / 2) - int64_t(on_card.memory.size);
  const gpu::WorkspaceSize size(*plan, {}, on_card.is_single_pass, device, spare_bytes);
  const int64_t most =
      std::clamp<int64_t>(spare_bytes / size.bytes, 1, gpu::WorkspacePool::most_workspaces);
  gpu::CopyChoice choice;
  std::deque<Workspace> workspaces;
  while (std::ssize(workspaces) < std::min<int64_t>(std::max(threads, 2), most)) {
    workspaces.emplace_back(device, choice).uploader.begin(*plan, size.upload_bytes);
  }
  GpuRates rates;
  rates.bus_bytes_per_second = bus_rate(device, workspaces, seconds);

  // Each workspace goes through its own part of the frames, as workers do.
  const int64_t batch = size.capacity.rows;
  std::vector<int64_t> fed(workspaces.size());
  std::vector<gpu::Upload> uploads(workspaces.size());
  std::atomic<size_t> bytes = 0;
  rates.feed_frames_per_second = rate_of(workspaces, seconds, [&](int64_t own) {
    gpu::Uploader& uploader = workspaces[own].uploader;
    int64_t count = 0;
    for (; count < batch; ++count, ++fed[own]) {
      const EncodedFrame frame =
          open_frame((own * frames / std::ssize(workspaces) + fed[own]) % frames);
      if (!uploader.fits(frame)) break;
      uploader.add(frame, count);
      bytes += frame.bytes->size();
    }
    uploads[own] = uploader.send();
    return count;
  });
  const int64_t all_fed = std::accumulate(fed.begin(), fed.end(), int64_t{0});
  rates.feed_bytes_per_second = rates.feed_frames_per_second * double(bytes) / double(all_fed);

  // Each workspace's last upload stands for all those of a batch.
  rates.kernel_frames_per_second = rate_of(workspaces, seconds, [&](int64_t own) {
    const auto in_upload = std::ssize(uploads[own].jobs);
    const int64_t repeats = batch / in_upload;
    const std::vector<double> exposures(repeats * in_upload, 1);
    gpu::Reducer& reducer = workspaces[own].reducer;
    std::vector<FrameOutcome> outcomes(exposures.size());
    const Batch rows{{}, exposures, outcomes, {}, {}};
    reducer.begin(on_card, rows, size.capacity);
    for (int64_t repeat = 0; repeat < repeats; ++repeat) reducer.add(uploads[own]);
    reducer.finish();
    return std::ssize(exposures);
  });
  return rates;
}

}  // namespace ringsum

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
using gpu::Lane;

// Repeats `step` on every lane at once, after a turn to warm up. It returns how much it did.
double rate_of(std::deque<Lane>& lanes, double seconds,
               const std::function<int64_t(int64_t)>& step) {
  const auto count = int(lanes.size());
  parallel_for(count, count, [&](int64_t lane, int) {
    step(lane);
    lanes[lane].queue->wait();
  });
  std::atomic<int64_t> done = 0;
  const Clock::time_point start = Clock::now();
  const auto elapsed = [&] { return std::chrono::duration<double>(Clock::now() - start).count(); };
  parallel_for(count, count, [&](int64_t lane, int) {
    do {
      done += step(lane);
    } while (elapsed() < seconds);
    lanes[lane].queue->wait();
  });
  return double(done) / elapsed();
}

double bus_rate(const gpu::Device& device, std::deque<Lane>& lanes, double seconds) {
  constexpr size_t bytes = size_t{16} << 20;
  const gpu::Memory from = device.pin(bytes);
  std::fill_n(from.pinned_bytes(), bytes, 1);
  std::vector<gpu::Memory> to(lanes.size());
  for (gpu::Memory& memory : to) memory = device.allocate(bytes);
  return rate_of(lanes, seconds, [&](int64_t lane) {
    lanes[lane].queue->write(to[lane], 0, {from.pinned_bytes(), bytes});
    lanes[lane].queue->wait();
    return bytes;
  });
}

}  // namespace

GpuRates measure_gpu(const std::shared_ptr<const Plan>& plan, const Gpu& gpu,
                     const std::function<EncodedFrame(int64_t)>& open_frame, int64_t frames,
                     int threads, double seconds) {
  const gpu::DevicePlan on_card(*plan, gpu::start_device(gpu), threads);
  gpu::CopyChoice choice;
  std::deque<Lane> lanes;
  while (std::ssize(lanes) < std::min(std::max(threads, 2), gpu::most_lanes(*plan, on_card)))
    lanes.emplace_back(*plan, on_card, choice);
  GpuRates rates;
  rates.bus_bytes_per_second = bus_rate(on_card.device, lanes, seconds);

  // Each lane goes through its own part of the frames, as workers do.
  const int64_t batch = gpu::rows_at_once(*plan) * plan->recipe.frames_per_row;
  std::vector<int64_t> fed(lanes.size());
  std::vector<gpu::Upload> uploads(lanes.size());
  std::atomic<size_t> bytes = 0;
  rates.feed_frames_per_second = rate_of(lanes, seconds, [&](int64_t lane) {
    gpu::Uploader& uploader = lanes[lane].uploader;
    int64_t count = 0;
    for (; count < batch; ++count, ++fed[lane]) {
      const EncodedFrame frame =
          open_frame((lane * frames / std::ssize(lanes) + fed[lane]) % frames);
      if (!uploader.has_room(frame)) break;
      uploader.add(frame, count);
      bytes += frame.bytes->size();
    }
    uploads[lane] = uploader.send();
    return count;
  });
  const int64_t all_fed = std::accumulate(fed.begin(), fed.end(), int64_t{0});
  rates.feed_bytes_per_second = rates.feed_frames_per_second * double(bytes) / double(all_fed);

  // Each lane's last upload stands for all those of a batch.
  rates.kernel_frames_per_second = rate_of(lanes, seconds, [&](int64_t lane) {
    const auto in_upload = std::ssize(uploads[lane].jobs);
    const int64_t repeats = is_single_pass(plan->recipe) ? batch / in_upload : 1;
    const std::vector<double> exposures(repeats * in_upload, 1);
    gpu::Reducer& reducer = lanes[lane].reducer;
    reducer.begin(exposures);
    for (int64_t repeat = 0; repeat < repeats; ++repeat) reducer.add(uploads[lane]);
    reducer.finish();
    return std::ssize(exposures);
  });
  return rates;
}

}  // namespace ringsum

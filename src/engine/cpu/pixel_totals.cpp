#include "engine/pixel_totals.hpp"

#include <algorithm>
#include <utility>

#include "engine/cpu/frame_adder.hpp"
#include "engine/cpu/workers.hpp"

namespace ringsum {

PixelTotals total_pixels(const PixelJob& job) {
  const int64_t pixels = job.shape.pixels();
  const size_t padded = pixels + cpu::segment_bytes;
  Buffer<uint64_t> active(padded / 64 + 1);
  for (int64_t word = 0; word * 64 < pixels; ++word) {
    const int64_t count = std::min<int64_t>(64, pixels - word * 64);
    uint64_t bits = ~uint64_t{0} >> (64 - count);
    for (int64_t bit = 0; bit < count && !job.mask.empty(); ++bit) {
      bits ^= uint64_t{job.mask.values[word * 64 + bit] != 0} << bit;
    }
    active[word] = bits;
  }
  const cpu::Kernel& kernel = cpu::find_kernel(job.kernel == "reference" ? "portable" : job.kernel);

  for (std::map<int64_t, FrameOutcome> failed;;) {
    PixelTotals totals;
    const auto open = [&](int64_t frame) {
      const auto known = failed.find(frame);
      if (known != failed.end()) throw FrameError(known->second.status, known->second.cause);
      return job.open_frame(frame);
    };
    const auto report = [&](int64_t frame, const FrameOutcome& outcome) {
      if (outcome.status == FrameStatus::integrated) {
        totals.overloads += outcome.overloads;
      } else {
        totals.failures[frame] = outcome;
      }
    };
    cpu::FrameAdder adder({pixels, active.data(), job.rules}, kernel, job.total);
    const bool is_clean = adder.add({job.frames, open, report, job.threads, {}, job.progress});
    failed = totals.failures;
    if (!is_clean) continue;

    totals.values = std::move(adder.image.values);
    totals.counts = std::move(adder.image.counts);
    const auto used = int32_t(job.total == PixelTotal::sum ? job.frames - std::ssize(failed) : 0);
    int32_t* const counts = totals.counts.data();
    for (int64_t pixel = 0; pixel < pixels; ++pixel) {
      counts[pixel] = job.mask.empty() || job.mask.values[pixel] == 0 ? counts[pixel] + used : 0;
    }
    return totals;
  }
}

}  // namespace ringsum

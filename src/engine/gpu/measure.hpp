// The three things that can limit a GPU, each measured alone.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "codec/encoded_frame.hpp"
#include "engine/devices.hpp"

namespace ringsum {

struct GpuRates {
  double bus_bytes_per_second = 0;  // from pinned memory to the card
  // Reading the frames, finding their blocks and copying them to the card, with no kernel.
  double feed_frames_per_second = 0;
  double feed_bytes_per_second = 0;
  // Chunks that are already on the card, to rows on the host.
  double kernel_frames_per_second = 0;
};

// `open_frame` takes 0 to frames - 1, from many threads. Each rate takes about `seconds`. Throws
// DeviceError and FrameError.
GpuRates measure_gpu(const std::shared_ptr<const Plan>& plan, const Gpu& gpu,
                     const std::function<EncodedFrame(int64_t)>& open_frame, int64_t frames,
                     int threads, double seconds);

}  // namespace ringsum

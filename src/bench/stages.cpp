#include "bench/stages.hpp"

#include <algorithm>
#include <atomic>

#include "bench/stopwatch.hpp"
#include "common/parallel.hpp"
#include "engine/cpu/expander.hpp"
#include "engine/cpu/workers.hpp"

namespace ringsum {
namespace {

constexpr size_t read_window_bytes = size_t{128} << 10;

// `make_step` gives each thread a function that deals with the next few frames.
template <class MakeStep>
double frames_per_second(const Source& source, int threads, double seconds, MakeStep make_step) {
  std::atomic<int64_t> frames = 0;
  const auto next_frame = [&] { return source.open_frame(frames++, {}); };
  const Stopwatch watch;
  parallel_for(threads, threads, [&](int64_t, int) {
    auto step = make_step();
    do {
      step(next_frame);
    } while (watch.seconds() < seconds);
  });
  return static_cast<double>(frames) / watch.seconds();
}

}  // namespace

const cpu::Kernel& decoding_kernel(std::string_view name) {
  const cpu::Kernel* found = nullptr;
  for (const auto [built, runs_here] : cpu::built_kernels()) {
    if (runs_here && (found == nullptr || name == built->name)) found = built;
  }
  return *found;
}

double time_reading(const Source& source, int threads, double seconds) {
  return frames_per_second(source, threads, seconds, [] {
    return [window = std::vector<uint8_t>(read_window_bytes)](const auto& next_frame) mutable {
      const std::shared_ptr<const FrameBytes> bytes = next_frame().bytes;
      if (const auto mapped = bytes->mapped()) return mapped->confirm();
      for (size_t at = 0; at < bytes->size(); at += window.size()) {
        bytes->read(at, {window.data(), std::min(window.size(), bytes->size() - at)});
      }
    };
  });
}

double time_decoding(const Source& source, const cpu::Kernel& kernel, int threads, double seconds) {
  return frames_per_second(source, threads, seconds, [&] {
    return [expander =
                cpu::Expander(kernel, source.shape().pixels())](const auto& next_frame) mutable {
      std::vector<EncodedFrame> frames = {next_frame()};
      // A frame that is decoded on opening gains nothing from company, and takes much memory.
      if (frames[0].bytes->held_bytes() == 0) {
        while (frames.size() < cpu::lanes) frames.push_back(next_frame());
      }
      expander.expand(frames);
    };
  });
}

}  // namespace ringsum

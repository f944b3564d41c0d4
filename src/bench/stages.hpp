// Reading and decoding by themselves: the rates that no CPU engine can pass.
#pragma once

#include <string_view>

#include "source/source.hpp"

namespace ringsum {

namespace cpu {
struct Kernel;
}

// The kernel of that name, or else the best.
const cpu::Kernel& decoding_kernel(std::string_view name);

// Both take frames through buffers that stay in cache, as the CPU engine does, and return frames a
// second. The source must not run out of frames. They throw FrameError.
double time_reading(const Source& source, int threads, double seconds);
// LZ4 alone: the bit planes are left as they are.
double time_decoding(const Source& source, const cpu::Kernel& kernel, int threads, double seconds);

}  // namespace ringsum

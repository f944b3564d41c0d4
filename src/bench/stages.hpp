// Reading and decoding by themselves: the rates that no CPU engine can pass.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "source/source.hpp"

namespace ringsum {

namespace cpu {
struct Kernel;
}

// Takes a frame through a buffer that stays in cache, as the CPU engine does, and keeps nothing.
// Its methods throw FrameError.
class FrameScanner {
 public:
  // It decodes with the kernel of that name, or else with the best.
  FrameScanner(Shape shape, std::string_view kernel);

  void read(const EncodedFrame& frame);
  // LZ4 alone, as far as the engine would: the bit planes are left as they are.
  void read_and_decode(const EncodedFrame& frame);

 private:
  const uint8_t* take(const FrameBytes& bytes, size_t count);

  Shape shape_;
  const cpu::Kernel* kernel_ = nullptr;
  std::vector<uint8_t> window_;
  std::vector<uint8_t> block_;
  size_t next_ = 0, end_ = 0;  // of the window's unused bytes
  size_t fetched_ = 0;         // of the frame's bytes
};

using ScanStage = void (FrameScanner::*)(const EncodedFrame&);

// In frames a second. The source must not run out of frames. Throws FrameError.
double time_stage(const Source& source, ScanStage stage, std::string_view kernel, int threads,
                  double seconds);

}  // namespace ringsum

// The summed image that one result row is made from.
#pragma once

#include <cstdint>

#include "engine/batch_rows.hpp"
#include "engine/cpu/frame_adder.hpp"

namespace ringsum::cpu {

class RowImage {
 public:
  RowImage(const Plan& plan, const Kernel& kernel);

  // Returns whether every frame could be read. If so, each pixel must then be taken once.
  bool build(const Batch& batch, const RowFrames& frames);

  // For each active pixel from `first` on: its sum over the frames in which it is valid, or NaN if
  // there are none; how many they are; and their share of the row's exposure.
  void take(int64_t first, int64_t pixels, float* sums, float* frames, float* exposures);

 private:
  FrameAdder adder_;  // holds zeros between rows
  int64_t frames_ = 0;
  int64_t exposure_ = 0;  // in the adder's units
};

}  // namespace ringsum::cpu

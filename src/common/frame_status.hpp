// What became of a frame.
#pragma once

#include <cstdint>

namespace ringsum {

// The numbers are stored in output files and never change.
enum class FrameStatus : uint8_t {
  integrated = 0,
  missing = 1,
  damaged = 2,
  bad_monitor = 3,
  not_yet_done = 4,
};

}  // namespace ringsum

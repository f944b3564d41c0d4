// What is wrong with a chunk, in the same words on every engine.
#pragma once

#include <cstddef>
#include <string>

#include "common/error.hpp"

namespace ringsum {

inline FrameError damaged_block(size_t block) {
  return {FrameStatus::damaged,
          "LZ4 block " + std::to_string(block) + " of the bitshuffle chunk is damaged"};
}

[[noreturn]] inline void throw_damaged_block(size_t block) { throw damaged_block(block); }

[[noreturn]] inline void throw_chunk_too_short() {
  throw FrameError(FrameStatus::damaged, "the bitshuffle chunk ends too early");
}

}  // namespace ringsum

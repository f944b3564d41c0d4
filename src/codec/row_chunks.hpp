// One reduction of one row, as an engine may hand it to an output that stores it compressed.
#pragma once

#include <cstdint>
#include <span>

namespace ringsum {

// Each is a whole chunk of HDF5 filter 32008: float32, bitshuffle-LZ4, the default block size.
// Where `intensity` is empty the row's floats hold the values; where it is not, they are unwritten.
struct RowChunks {
  bool is_wanted = false;
  std::span<const uint8_t> intensity{};
  std::span<const uint8_t> errors{};  // if the reduction has an error model
};

}  // namespace ringsum

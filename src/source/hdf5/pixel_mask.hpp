// A detector's own record of its bad pixels.
#pragma once

#include "source/datasets/dataset.hpp"

namespace ringsum::hdf5 {

// The bits of a mask's values that leave a pixel out. The others only tag it.
struct MaskBits {
  uint64_t masked = ~uint64_t{0};
  uint64_t overload = 0;
  bool may_be_inverted = false;  // its name does not settle whether it marks the good pixels
};

constexpr MaskBits nxmx_bits{0xffff};
// Invalid, saturated, hot, dead, shadowed, parasitic, ignored and bad; missing and noisy.
constexpr MaskBits cxi_bits{0x06ff};
constexpr uint64_t cxi_saturated_bit = 2;

// The last `axes` axes of the dataset make one image of `shape`. Throws InputError or FrameError.
std::shared_ptr<const MaskSet> stored_masks(const Node& dataset, size_t axes, Shape shape,
                                            MaskBits bits, std::shared_ptr<Caches> caches);

}  // namespace ringsum::hdf5

// Reads what NeXus, DECTRIS, CXI and pyFAI files say of their pixels.
#pragma once

#include "source/files/description.hpp"
#include "source/hdf5/opener.hpp"

namespace ringsum::hdf5 {

// Of an array of frames with these `dimensions`; null if there are no sites. What cannot be applied
// is left as the description's refusal.
std::shared_ptr<const PixelDescription> describe_pixels(std::span<const Site> sites,
                                                        const std::vector<int64_t>& dimensions,
                                                        Opener& opener);

}  // namespace ringsum::hdf5

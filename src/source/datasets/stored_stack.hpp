// Datasets whose bytes we read by offset and decode ourselves, outside libhdf5's lock.
#pragma once

#include "hdf5/layout.hpp"

namespace ringsum::hdf5 {

StackPointer chunked_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches);
StackPointer contiguous_stack(const Node& dataset, const Layout& layout);

// The plane of `size` bytes at `offset`, which stays in the file if it can. Throws FrameError.
EncodedFrame uncompressed_frame(const std::shared_ptr<const InputFile>& file, uint64_t offset,
                                size_t size, const SampleType& type, const ValidityRules& validity);

}  // namespace ringsum::hdf5

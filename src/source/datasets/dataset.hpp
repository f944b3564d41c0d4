// HDF5 datasets as stacks, with a file of this folder for each way to store them.
#pragma once

#include <functional>

#include "hdf5/chunk_locator.hpp"
#include "hdf5/mapping.hpp"
#include "source/files/stack.hpp"

namespace ringsum::hdf5 {

// Where the dataset is or should be, with its fault if it is not there.
Store place_of(const Node& dataset);
// Describes the dataset. The caller adds why it is slow, if there is one.
Store store_of(const Node& dataset, const Layout& layout);

// These bound the memory and the open files of a run, however many files it has.
struct Caches {
  std::shared_ptr<ChunkWindows> windows = std::make_shared<ChunkWindows>(size_t{1} << 17);
  SharedCache<PooledBuffer> chunks{0};  // decoded, and counted in bytes
  SharedCache<Node> datasets{8};        // for those that libhdf5 decodes
};

// Opens a source of a virtual dataset. Throws InputError.
using OpenSource = std::function<StackPointer(const Route&)>;

// Why some of the stack's frames are known to be lost; empty if none is.
std::string first_fault(const Stack& stack);

// With its byte order, if that is big-endian.
std::string full_name(SampleType type);

// Datasets whose bytes we read by offset and decode ourselves, outside libhdf5's lock.
// `stored` is the dataset's own layout, if `layout` merges axes that every chunk spans whole.
StackPointer chunked_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches, const Layout* stored = nullptr);
StackPointer contiguous_stack(const Node& dataset, const Layout& layout);

// The image of `size` bytes at `offset`, which stays in the file until it is read.
EncodedFrame uncompressed_frame(const std::shared_ptr<const InputFile>& file, uint64_t offset,
                                size_t size, const SampleType& type, const ValidityRules& validity);

// Datasets that libhdf5 decodes for us, one thread at a time.
StackPointer library_stack(const Node& dataset, const Layout& layout,
                           const std::shared_ptr<Caches>& caches);

// Datasets whose pixels lie in raw files. We read those ourselves, since libhdf5 seeks them in the
// working directory, and puts zeros in place of what a short one lacks.
// Throws Error.
StackPointer external_stack(const Node& dataset, const Layout& layout);

// Virtual datasets. We follow their mappings ourselves, since libhdf5 puts the fill value in place
// of a source that it cannot open, and says nothing.
// Throws InputError or Error.
StackPointer virtual_stack(const Node& dataset, const Layout& layout, const OpenSource& open_source,
                           const std::shared_ptr<Caches>& caches);

// For a dataset of any shape: why one of its sources cannot be had, if it is virtual. Throws Error.
std::string lost_virtual_source(const Node& dataset);

// Virtual datasets whose mappings are not rectangles. libhdf5 reads them, and we find the places
// where it would put the fill value.
// Needs the Lock. Throws InputError or Error.
StackPointer irregular_stack(const Node& dataset, const Layout& layout,
                             std::vector<Mapping> mappings, const OpenSource& open_source,
                             const std::shared_ptr<Caches>& caches);

}  // namespace ringsum::hdf5

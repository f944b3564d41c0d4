// How a dataset is stored.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "codec/filters.hpp"
#include "hdf5/samples.hpp"

namespace ringsum::hdf5 {

// A part of a dataset's bytes that lies outside the HDF5 file.
struct RawFile {
  std::string name;
  uint64_t offset = 0, size = 0;
};

struct Layout {
  enum class Kind : uint8_t { contiguous, compact, chunked, mapped };  // the last is virtual

  std::vector<int64_t> dimensions;
  SampleType type;
  bool has_unusual_type = false;  // see StoredType
  size_t stored_sample_bytes = 0;
  Kind kind = Kind::contiguous;
  std::optional<uint64_t> offset;  // of a contiguous dataset, unless it was never written
  std::vector<int64_t> chunk;      // empty unless chunked
  bool allocates_early = false;    // its chunks exist before they are written
  bool can_grow = false;
  std::vector<Filter> filters;
  std::vector<RawFile> raw_files;
  std::string needs_library;  // why only libhdf5 can decode it; empty if we can
};

// Throws InputError unless the node is a dataset of numbers.
Layout layout_of(const Node& dataset);

}  // namespace ringsum::hdf5

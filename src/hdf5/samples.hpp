// The numbers in a dataset, as libhdf5 decodes and converts them.
#pragma once

#include <optional>

#include "codec/samples.hpp"
#include "hdf5/node.hpp"

namespace ringsum::hdf5 {

struct StoredType {
  SampleType samples;
  // The file's own type is something rarer, such as float16, which libhdf5 must turn into that.
  bool is_unusual = false;
  size_t bytes = 0;  // of one in the file
};

// Empty unless the dataset holds numbers.
std::optional<StoredType> stored_type_of(const Node& dataset);

// The `index`-th of the arrays that the last `axes` axes make, as little-endian samples of `type`.
// With all of the axes, that is the whole dataset. Throws Error.
PooledBuffer read_samples(const Node& dataset, SampleType type, int64_t index, size_t axes = 2);

// Converts samples of a dataset's unusual type that were read without libhdf5.
class Converter {
 public:
  explicit Converter(const Node& dataset);
  // In place, to little-endian. `samples` is large enough for either type. Throws FrameError.
  void convert(SampleType to, size_t count, uint8_t* samples) const;

 private:
  Handle from_;
};

// Gives libhdf5 our decoders, so that it needs no plugins for them.
void lend_filters();
// For a process in which other code uses the same libhdf5. Our filters cannot encode, so they are
// then lent only where it has none. Call it before anything is read.
void yield_to_other_filters(bool yields);

// Whether libhdf5 can decode it, perhaps with a plugin.
bool has_filter(int id);

}  // namespace ringsum::hdf5

// The numbers in a dataset, and their conversion to a type that engines take.
#pragma once

#include <hdf5.h>

#include <optional>
#include <string>

#include "source/files/pixels.hpp"

namespace ringsum::hdf5 {

struct SampleType {
  enum class Kind : uint8_t { unsigned_integer, signed_integer, real };

  Kind kind = Kind::unsigned_integer;
  size_t bytes = 0;  // 1, 2, 4 or 8
  bool big_endian = false;
  // The file's own type is something rarer, such as float16, which libhdf5 must turn into this.
  bool converted = false;

  std::string name() const;
  PixelType pixel_type() const;
  bool is_pixel_type() const { return bytes < 8 && !big_endian; }
  // libhdf5's name for the little-endian form. Needs the Lock.
  hid_t memory_type() const;
};

// Empty unless the dataset holds numbers.
std::optional<SampleType> sample_type_of(hid_t dataset);

// A frame of the samples. Those of 64 bits are judged, and become float32.
EncodedFrame frame_of_samples(const SampleType& type, PooledBuffer samples,
                              const ValidityRules& validity);

}  // namespace ringsum::hdf5

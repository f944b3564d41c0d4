// read_image and read_mask of source.hpp.
#include <fmt/core.h>

#include <cstring>

#include "source/hdf5/discovery.hpp"
#include "source/hdf5/library_stack.hpp"
#include "source/hdf5/opener.hpp"
#include "source/images/image_file.hpp"
#include "source/inputs.hpp"
#include "source/source.hpp"

namespace ringsum {
namespace {

bool is_hdf5(const Input& input) {
  if (hdf5::has_hdf5_signature(input.file)) return true;
  if (input.path.empty()) return false;
  throw InputError(input.file.string() + " is not an HDF5 file, so it has no " + input.path);
}

// Read through libhdf5: the chunks of a mask that were never written are meant to be zeros.
template <class Value, class Convert>
Image<Value> read_only_plane(const Input& input, bool is_mask, const Convert& convert) {
  hdf5::Opener opener;
  const hdf5::Node dataset = hdf5::find_image(hdf5::Node::root(input.file) / input.path, is_mask);
  const StackPointer stack = opener.open(dataset);
  if (stack->planes() != 1) {
    throw InputError(fmt::format("{} holds {} images, not one", dataset.name(), stack->planes()));
  }
  if (!stack->store().refusal.empty()) throw InputError(stack->store().refusal);
  if (const Location place = stack->locate(0); place.fault != nullptr) {
    throw InputError(place.store->name() + ": " + place.fault->cause);
  }
  try {
    const hdf5::SampleType doubles{hdf5::SampleType::Kind::real, sizeof(double)};
    const PooledBuffer samples = hdf5::read_plane(dataset, doubles, 0);
    Image<Value> image{stack->shape(), std::vector<Value>(stack->shape().pixels())};
    for (size_t i = 0; i < image.values.size(); ++i) {
      double sample = 0;
      std::memcpy(&sample, samples.data() + i * sizeof sample, sizeof sample);
      image.values[i] = convert(sample);
    }
    return image;
  } catch (const hdf5::Error& error) {
    throw InputError(dataset.name() + ": " + error.what());
  }
}

}  // namespace

Image<float> read_image(const std::string& input) {
  const Input parts = split_input(input);
  if (!is_hdf5(parts)) return read_image_file(parts.file);
  return read_only_plane<float>(parts, false,
                                [](double value) { return static_cast<float>(value); });
}

Mask read_mask(const std::string& input) {
  const Input parts = split_input(input);
  if (!is_hdf5(parts)) return read_mask_file(parts.file);
  return read_only_plane<uint8_t>(parts, true, [](double value) { return value != 0; });
}

}  // namespace ringsum

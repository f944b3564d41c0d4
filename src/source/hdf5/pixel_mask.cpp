#include "source/hdf5/pixel_mask.hpp"

#include <fmt/core.h>

#include "source/hdf5/library_stack.hpp"

namespace ringsum::hdf5 {
namespace {

void add_plane(const PooledBuffer& samples, const SampleType& type, const MaskPlace& place,
               Mask& mask) {
  // In a mask of reals, any bit but the sign makes a value non-zero.
  const bool is_real = type.kind == SampleType::Kind::real;
  const size_t width = type.bytes, second = width > 1 ? 1 : 0;
  const uint8_t* sample = samples.data();
  for (int64_t row = 0; row < place.shape.rows; ++row) {
    uint8_t* out = &mask.values[(place.row + row) * mask.shape.columns + place.column];
    for (int64_t column = 0; column < place.shape.columns; ++column, sample += width) {
      const int bits =
          is_real ? sample[width - 2] | (sample[width - 1] & 0x7f) : sample[0] | sample[second];
      out[column] |= bits != 0;
    }
  }
}

void add_dataset(const MaskPlace& place, int64_t most_planes, Mask& mask, const Notify& notify) {
  const Node dataset = Node::root(place.file) / place.dataset;
  const Layout layout = layout_of(dataset);
  const std::vector<int64_t>& sizes = layout.dimensions;
  const Shape shape{sizes.end()[-2], sizes.back()};
  if (shape != place.shape) {
    throw Error(
        fmt::format("it is {}, but the frames are {}", to_string(shape), to_string(place.shape)));
  }
  double planes = 1;
  for (const int64_t size : std::span(sizes).first(sizes.size() - 2)) planes *= size;
  if (planes > most_planes) throw Error("it holds far more masks than there are frames");
  for (int64_t plane = 0; plane < planes; ++plane) {
    add_plane(read_plane(dataset, layout.type, plane), layout.type, place, mask);
  }
  if (planes > 1) {
    notify(fmt::format("{} holds {} masks; a pixel that any of them masks is masked in every frame",
                       dataset.name(), planes));
  }
}

}  // namespace

Mask read_pixel_mask(const Scan& scan, const Notify& notify) {
  Mask mask{scan.shape(), std::vector<uint8_t>(scan.shape().pixels())};
  // Room for several channels, and for a scan that was cut short.
  const int64_t most_planes = 16 * scan.frames() + 65'536;
  for (const MaskPlace& place : scan.masks) {
    try {
      add_dataset(place, most_planes, mask, notify);
    } catch (const std::runtime_error& error) {
      throw InputError(
          fmt::format("the pixel mask {}::{} cannot be used: {}; --no-file-mask leaves it out",
                      place.file.string(), place.dataset, error.what()));
    }
  }
  return mask;
}

}  // namespace ringsum::hdf5

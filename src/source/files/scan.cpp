#include "source/files/scan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/input_name.hpp"
#include "source/files/mosaic.hpp"
#include "source/source.hpp"

namespace ringsum {
namespace {

// Data files of a master follow each other along the first axis. Once a channel has been chosen,
// the frames have one axis.
std::vector<int64_t> sliced_dimensions(const Scan& scan) {
  const StackRange& head = scan.ranges[0];
  std::vector<int64_t> sizes = head.stack->dimensions();
  if (head.step == 1 && scan.ranges.size() == 1) return sizes;
  if (head.step > 1 || sizes.size() != 4) {
    return {scan.frames(), scan.shape().rows, scan.shape().columns};
  }
  sizes[0] = scan.frames() / std::max<int64_t>(sizes[1], 1);
  return sizes;
}

}  // namespace

bool stacks_up_to(const std::vector<int64_t>& sizes, Shape shape) {
  return sizes.size() > 2 && sizes.end()[-3] > 1 &&
         Shape{sizes.end()[-3] * sizes.end()[-2], sizes.back()} == shape;
}

StackPointer modules_above_each_other(const StackPointer& stack, size_t axis) {
  constexpr int64_t most_modules = 1024;
  std::vector<int64_t> sizes = stack->dimensions();
  const int64_t modules = sizes[axis];
  const Shape shape = stack->shape();
  if (modules > most_modules) {
    throw InputError(fmt::format("{} has {} modules; the limit is {}", stack->store().name(),
                                 modules, most_modules));
  }
  Region from{{}, {0, 0, shape}};
  for (const int64_t size : std::span(sizes).first(sizes.size() - 2)) {
    from.leading.push_back({.size = size});
  }
  Region to = from;
  to.leading.erase(to.leading.begin() + std::ptrdiff_t(axis));
  std::vector<Piece> pieces;
  for (int64_t module = 0; module < modules; ++module) {
    from.leading[axis] = {.start = module, .size = 1};
    to.rectangle.y = module * shape.rows;
    pieces.push_back({stack, from, to, modules});
  }
  sizes.end()[-2] *= modules;
  sizes.erase(sizes.begin() + std::ptrdiff_t(axis));
  return make_mosaic(sizes, {.file = stack->store().file, .dataset = stack->store().dataset},
                     std::move(pieces));
}

void narrow_to_slice(Scan& scan, const std::string& slice) {
  const SlicedImages images = select_images(slice, sliced_dimensions(scan), scan.name());
  const FrameSelection taken{images.first, images.step, images.count};
  scan.slice_first = images.first;
  scan.slice_step = images.step;
  scan.unsliced_frames = scan.frames();
  int64_t start = 0;
  for (StackRange& range : scan.ranges) {
    const int64_t begin = taken.before(start), end = taken.before(start + range.frames);
    const int64_t first_image = end > begin ? range.image(images.at(begin) - start) : 0;
    start += range.frames;
    range = {range.stack, end - begin, first_image, range.step * images.step};
  }
}

}  // namespace ringsum

#include "source/files/scan.hpp"

#include <algorithm>

#include "common/input_name.hpp"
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

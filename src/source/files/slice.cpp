#include "source/files/slice.hpp"

#include <algorithm>

#include "common/input_name.hpp"
#include "source/source.hpp"

namespace ringsum {
namespace {

// Data files of a master follow each other along the first axis. Once a channel has been chosen,
// the frames have one axis.
std::vector<int64_t> sliced_dimensions(const Scan& scan) {
  const Stretch& head = scan.stretches[0];
  std::vector<int64_t> sizes = head.stack->dimensions();
  if (head.step == 1 && scan.stretches.size() == 1) return sizes;
  if (head.step > 1 || sizes.size() != 4) {
    return {scan.frames(), scan.shape().rows, scan.shape().columns};
  }
  sizes[0] = scan.frames() / std::max<int64_t>(sizes[1], 1);
  return sizes;
}

}  // namespace

void narrow_to_slice(Scan& scan, const std::string& slice) {
  const SlicedPlanes planes = select_planes(slice, sliced_dimensions(scan), scan.name());
  const FrameSelection taken{planes.first, planes.step, planes.count};
  scan.slice_first = planes.first;
  scan.slice_step = planes.step;
  scan.unsliced_frames = scan.frames();
  int64_t start = 0;
  for (Stretch& stretch : scan.stretches) {
    const int64_t begin = taken.before(start), end = taken.before(start + stretch.frames);
    const int64_t first_plane = end > begin ? stretch.plane(planes.at(begin) - start) : 0;
    start += stretch.frames;
    stretch = {stretch.stack, end - begin, first_plane, stretch.step * planes.step};
  }
}

}  // namespace ringsum

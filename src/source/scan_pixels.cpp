#include "source/scan_pixels.hpp"

#include <algorithm>

#include "source/hdf5/pixel_mask.hpp"
#include "source/pixels.hpp"

namespace ringsum {
namespace {

EncodedFrame rescaled(const EncodedFrame& frame, const Scan& scan, const PixelRules& rules) {
  PooledBuffer scratch;
  const int64_t count = scan.shape().pixels();
  PooledBuffer floats =
      to_valid_floats(raw_pixels(frame, scan.shape(), scratch), count, frame.format, rules);
  for (float& value : std::span(reinterpret_cast<float*>(floats.data()), count)) {
    if (std::isfinite(value)) value = static_cast<float>((value + scan.offset) * scan.factor);
  }
  EncodedFrame scaled = frame_in_memory(std::move(floats), PixelType::float32);
  scaled.format.judged = true;
  return scaled;
}

}  // namespace

Mask read_series_mask(std::vector<Scan>& scans, bool use_file_mask, const Notify& notify) {
  Mask mask;
  Mask first;
  bool masks_differ = false;
  for (const Scan& scan : scans) {
    for (const Stretch& stretch : scan.stretches) add_mask(mask, stretch.stack->gaps());
    if (!use_file_mask || scan.masks.empty()) continue;
    const Mask own = hdf5::read_pixel_mask(scan, notify);
    if (first.empty()) first = own;
    masks_differ |= own.values != first.values;
    add_mask(mask, own);
  }
  if (masks_differ) {
    notify(
        "the inputs' pixel masks differ; a pixel that any of them masks is masked in every frame");
  }
  return std::ranges::find(mask.values, 1) == mask.values.end() ? Mask{} : mask;
}

EncodedFrame open_scan_frame(const Scan& scan, const Stretch& stretch, int64_t frame,
                             const PixelRules& rules) {
  EncodedFrame opened = stretch.stack->open(stretch.plane(frame));
  opened.format.lowest_valid = std::max(opened.format.lowest_valid, scan.bounds.lowest_valid);
  opened.format.highest_valid = std::min(opened.format.highest_valid, scan.bounds.highest_valid);
  return scan.offset == 0 && scan.factor == 1 ? opened : rescaled(opened, scan, rules);
}

}  // namespace ringsum

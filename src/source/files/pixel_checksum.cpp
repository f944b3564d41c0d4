#include "source/files/pixel_checksum.hpp"

#include <zlib.h>

#include <algorithm>
#include <set>

#include "source/files/description.hpp"

namespace ringsum {
namespace {

class PixelChecksum {
 public:
  void add_numbers(const PixelDescription& description) {
    add("offset", description.offset.values);
    add("factor", description.factor.values);
    for (const ChannelDescription& channel : description.channels) {
      add("underload", channel.underload.values);
      add("saturation", channel.saturation.values);
      const PixelFormat& format = channel.format;
      if (format.bits > 0) add("bits", std::vector{format.bits});
      if (format.flags_invalid_pixels) add("flags", std::vector{1});
      if (format.dummy) add("dummy", std::vector{format.dummy->value, format.dummy->tolerance});
    }
  }

  void add_masks(const PixelDescription& description, const StackRange& range) {
    for (int64_t frame = 0; frame < range.frames; ++frame) {
      const int64_t image = range.image(frame);
      if (image >= description.images) return;
      for (const StatedMask& mask : description.channel_of(image).masks) {
        if (!masks_.emplace(mask.set.get(), mask.entry.of(image)).second) continue;
        try {
          add("mask", mask.set->read(mask.entry.of(image)).values);
        } catch (const InputError&) {
          continue;  // its frame is flagged when it is opened
        }
      }
    }
  }

  // So that equal values count otherwise in another scan.
  void begin_scan(const Scan& scan) { entry_ = scan.entry; }
  std::optional<uint32_t> value() const { return value_; }

 private:
  template <class T>
  void add(const char* kind, const std::vector<T>& values) {
    if (values.empty()) return;
    const std::string label = entry_ + kind;
    for (const auto bytes : {std::as_bytes(std::span(label)), std::as_bytes(std::span(values))}) {
      value_ =
          crc32_z(value_.value_or(0), reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    }
  }

  std::string entry_;
  std::set<std::pair<const MaskSet*, int64_t>> masks_;
  std::optional<uint32_t> value_;
};

}  // namespace

std::optional<uint32_t> pixel_checksum(std::span<const Scan> scans,
                                       std::span<const std::filesystem::path> files) {
  const auto is_listed = [&](const std::filesystem::path& file) {
    return std::binary_search(files.begin(), files.end(), file);
  };
  PixelChecksum checksum;
  for (const Scan& scan : scans) {
    checksum.begin_scan(scan);
    std::set<const PixelDescription*> seen;
    for (const StackRange& range : scan.ranges) {
      std::vector<const PixelDescription*> descriptions;
      range.stack->list_descriptions(descriptions);
      for (const PixelDescription* description : descriptions) {
        if (std::ranges::none_of(description->files, is_listed)) continue;
        if (seen.insert(description).second) checksum.add_numbers(*description);
        if (range.own_masks) checksum.add_masks(*description, range);
      }
    }
  }
  return checksum.value();
}

}  // namespace ringsum

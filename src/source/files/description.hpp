// What a file says of the pixels of a stack: masks, valid counts, scaling and a flat field.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "common/limits.hpp"
#include "source/files/stack.hpp"

namespace ringsum {

// Which entry of an array goes with an image. By default, the only one.
struct EntryRule {
  int64_t images_each = 1;
  int64_t period = 1;  // 0 if the entries do not repeat

  int64_t of(int64_t image) const {
    return period == 0 ? image / images_each : image / images_each % period;
  }
};

struct StatedNumbers {
  std::vector<double> values;  // empty if none is stated
  EntryRule entry;
  bool for_each_pixel = false;  // then an entry is a whole image

  double at(int64_t image, double otherwise) const {
    return values.empty() ? otherwise : values[entry.of(image)];
  }
};

struct StatedMask {
  std::filesystem::path file;
  std::string dataset;
  std::shared_ptr<const MaskSet> set;
  EntryRule entry;
};

// A flat field that the detector holds and has not applied.
struct StatedFlat {
  std::string name;
  bool multiplies = false;  // as DECTRIS defines it; NeXus leaves the direction open
  bool may_be_left_out = false;
  std::function<Image<float>()> read;  // throws InputError
};

struct ChannelDescription {
  PixelFormat format;  // but for its bounds
  StatedNumbers underload, saturation;
  std::vector<StatedMask> masks;
  std::optional<StatedFlat> flat;

  PixelFormat format_of(int64_t image) const;
};

struct PixelDescription {
  std::vector<ChannelDescription> channels{1};  // for the images in turn
  StatedNumbers offset, factor;                 // a count is (stored + offset) x factor
  int64_t images = limits::frames;              // beyond these, one of its arrays has ended
  std::string shortfall;                        // which one
  std::vector<std::filesystem::path> files;     // that it was read from
  std::vector<std::string> warnings;
  std::string refusal;  // why some of it cannot be applied

  const ChannelDescription& channel_of(int64_t image) const {
    return channels[image % std::ssize(channels)];
  }
  bool scales() const { return !offset.values.empty() || !factor.values.empty(); }
};

// `stack`, whose first image is the `first_image`-th of those that `description` is about.
StackPointer described_stack(StackPointer stack,
                             std::shared_ptr<const PixelDescription> description,
                             int64_t first_image = 0);

}  // namespace ringsum

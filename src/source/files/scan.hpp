// What one input contributes to the series.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "source/files/stack.hpp"

namespace ringsum {

class ImageStack;
template <class Value>
class SharedCache;

// Consecutive frames that are evenly spaced images of one stack.
struct StackRange {
  StackPointer stack;
  int64_t frames = 0;
  int64_t first_image = 0;
  int64_t step = 1;  // the number of channels
  // Set if some frame has masked pixels besides those that the whole series shares.
  std::shared_ptr<SharedCache<Mask>> own_masks{};

  int64_t image(int64_t frame) const { return first_image + frame * step; }
};

inline StackRange whole(const StackPointer& stack) { return {stack, stack->image_count()}; }

struct MaskPlace {
  std::filesystem::path file;
  std::string dataset;
};

struct Scan {
  std::filesystem::path file;
  std::vector<StackRange> ranges;  // at least one, all of one shape
  std::vector<std::string> notices;
  std::vector<std::string> warnings;
  std::shared_ptr<const ImageStack> image;  // for an image file; the rest is for HDF5

  std::string dataset;
  std::string entry;                      // the group that holds the scan
  std::string detector;                   // its NXdetector group; empty if there is none
  std::string title, start_time, sample;  // of the entry
  int64_t number = -1;                    // as in ScanSpan
  bool is_growing = false;                // its counters may have more to come
  bool is_unlinked = false;               // all of its frames are only promised
  std::vector<std::string> channels;
  std::string channel;
  bool holds_counts = true;      // and not, say, variances
  PixelFormat bounds;            // of its first frame, for showing
  std::vector<MaskPlace> masks;  // for showing too
  Store masking;                 // says so if masks of their own take frames off the fast path
  std::vector<std::string> value_groups;           // where motors and counters may be
  std::vector<std::filesystem::path> other_files;  // that it links to for anything but frames
  // If only a slice of the dataset is taken: where it lies among all of its frames.
  int64_t slice_first = 0, slice_step = 1, unsliced_frames = 0;

  std::string name() const { return file.string() + (dataset.empty() ? "" : "::" + dataset); }
  Shape shape() const { return ranges.front().stack->shape(); }
  int64_t frames() const {
    int64_t count = 0;
    for (const StackRange& range : ranges) count += range.frames;
    return count;
  }
  std::vector<const Store*> stores() const {
    std::vector<const Store*> all;
    for (const StackRange& range : ranges) range.stack->list_stores(all);
    return all;
  }
};

// Keeps the frames that a NumPy slice takes; a range may be left with none. Throws InputError.
void narrow_to_slice(Scan& scan, const std::string& slice);

// Whether the last three of `sizes` are the modules, rows and columns of one frame of that shape.
bool stacks_up_to(const std::vector<int64_t>& sizes, Shape shape);
// The stack without that axis, whose images lie one above the other instead. Throws InputError.
StackPointer modules_above_each_other(const StackPointer& stack, size_t axis);

// The file is sound, but the user has to say which of its frames are meant.
class ChoiceNeeded : public InputError {
 public:
  using InputError::InputError;
};

// The file is readable, but is something other than frames.
class NoFrames : public InputError {
 public:
  using InputError::InputError;
};

// The file is one of ringsum's own results.
class HoldsResults : public NoFrames {
 public:
  using NoFrames::NoFrames;
};

}  // namespace ringsum

// The frames that a dark or a flat names: one image, a stack, or a slice of one.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codec/encoded_frame.hpp"
#include "common/image.hpp"

namespace ringsum {

struct NamedFrames {
  std::string name;
  Shape shape;
  Mask mask;  // the file's own; may be empty
  int64_t frames = 0;
  std::function<EncodedFrame(int64_t, const PixelRules&)> open;  // throws FrameError
};

// Each has a frame. `stacked_shape` is as in SourceOptions. Throws InputError.
std::vector<NamedFrames> open_named_frames(const std::string& input, bool use_file_mask,
                                           Shape stacked_shape);

}  // namespace ringsum

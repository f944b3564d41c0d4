// Images from many frames: each pixel's mean, maximum, sum or deviation, or a mask of hot pixels.
#pragma once

#include <array>
#include <optional>

#include "ringsum/error.hpp"
#include "ringsum/frames.hpp"
#include "ringsum/observer.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

// `deviation` is the standard deviation, divided by the number of frames and not by one less.
enum class ImageStat { mean, max, sum, deviation };
// As --stat spells them.
inline constexpr std::array image_stat_names = {"mean", "max", "sum", "std"};

struct ImageRequest {
  std::optional<ImageStat> stat{};  // the mean, if neither is given
  // Find the pixels that lie over this many standard deviations above their ring in most frames.
  std::optional<double> hot{};
};

struct ImageResult {
  // Over the frames in which each pixel is valid; NaN if there is none, or the input masks it.
  Image<double> image;
  Mask hot;         // in place of `image`
  Summary summary;  // its failures are the frames that were left out
};

// Both also write Options::output, a .tif or .npy file, if it is given. Options that do not apply
// are refused. They throw InputError for what is refused before any work, and RunError if the work
// cannot go on or is stopped.
ImageResult make_image(const Options& options, const ImageRequest& request = {},
                       const Observer& observer = {});
// In place of Options::inputs.
ImageResult make_image(const Frames& frames, const Options& options,
                       const ImageRequest& request = {}, const Observer& observer = {});

}  // namespace ringsum

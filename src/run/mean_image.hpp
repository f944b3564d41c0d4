// Darks and flats, which may be several files and stacks.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/image.hpp"
#include "common/pixel_rules.hpp"

namespace ringsum {

// For each pixel, the mean over the frames in which it is valid, or NaN if there is none. Every
// frame weighs the same, whichever input it is in. An input that is in `held` is one frame, and is
// not read. Empty without inputs. Throws InputError.
Image<float> read_mean_image(const std::vector<std::string>& inputs,
                             const std::map<std::string, std::shared_ptr<const Image<float>>>& held,
                             const PixelRules& rules, bool use_file_mask = true,
                             Shape stacked_shape = {});

}  // namespace ringsum

// `ringsum image`, under the command, C++ and Python.
#pragma once

#include <string_view>

#include "options/table.hpp"
#include "ringsum/image.hpp"

namespace ringsum {

// Whether the option means anything to an image, or to a search for hot pixels.
bool applies_to_images(const Option& option);

// Throws InputError.
ImageStat find_image_stat(std::string_view name);

// As make_image. `frames` may be null. The observer has `notify` and `warn`.
ImageResult reduce_to_image(const Frames* frames, Options options, const ImageRequest& request,
                            const Observer& observer);

}  // namespace ringsum

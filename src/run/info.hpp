// What the inputs hold and how they would be read: the answer of `ringsum info`.
#pragma once

#include <string>

#include "source/source.hpp"

namespace ringsum {

enum class InfoFormat : uint8_t { text, json };

// Whole lines. Inputs that `integrate` would refuse are described too, if they can be opened.
// Throws InputError.
std::string describe_inputs(const SourceOptions& options, InfoFormat format);

}  // namespace ringsum

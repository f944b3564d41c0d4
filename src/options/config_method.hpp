// pyFAI's names for its methods. Only the pixel splitting in them changes the numbers.
#pragma once

#include "common/notify.hpp"
#include "geometry_files/settings.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

// From the key "method": a word, a list or an object. Throws InputError.
Split config_split(Settings& config, const Notify& notify);

}  // namespace ringsum

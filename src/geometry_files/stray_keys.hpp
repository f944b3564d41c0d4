// Keys of a geometry that nothing has read. A note is harmless; a misspelt setting is not.
#pragma once

#include "common/notify.hpp"
#include "geometry_files/settings.hpp"

namespace ringsum {

// Both throw InputError for what looks like a setting, and tell `notify` of the rest.
void judge_stray_poni_keys(const Settings& poni, const Notify& notify);
void judge_stray_detector_keys(const Settings& config, const Notify& notify);

}  // namespace ringsum

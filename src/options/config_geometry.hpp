// The geometry in a pyFAI configuration: an object, a PONI file's name, loose keys, or a mixture.
#pragma once

#include <filesystem>
#include <optional>

#include "common/notify.hpp"
#include "geometry/geometry.hpp"
#include "geometry_files/settings.hpp"

namespace ringsum {

// Empty where the configuration leaves the geometry blank. Throws InputError.
std::optional<Geometry> config_geometry(Settings& config, const std::filesystem::path& origin,
                                        const Notify& notify);

// Marks as used every key that config_geometry may read.
void ignore_geometry(Settings& config);

}  // namespace ringsum

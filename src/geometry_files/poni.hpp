// PONI files.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "common/notify.hpp"
#include "geometry/geometry.hpp"

namespace ringsum {

class Settings;

// What becomes of keys that are not geometry, such as "Calibrant: LaB6".
enum class Notes { point_out, refuse };

// Both throw InputError. `origin` names the text in messages; files that it refers to are also
// looked for beside it.
Geometry read_poni(const std::filesystem::path& path, const Notify& notify);
Geometry parse_poni(std::string_view text, const std::filesystem::path& origin,
                    const Notify& notify, Notes notes = Notes::point_out);

// The keys as the text gives them. Throws InputError.
Settings poni_settings(std::string_view bytes, const std::filesystem::path& origin);

// The geometry among other settings, which are left unused for the caller to judge.
Geometry read_geometry(Settings& settings, const std::filesystem::path& origin,
                       const Notify& notify);

// Text from which parse_poni and pyFAI both get this geometry back exactly.
std::string format_poni(const Geometry& geometry);

}  // namespace ringsum

// PONI files, and the other files that --poni takes.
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

// In metres: above visible light, and below the shortest X-rays in angstroms.
constexpr double longest_wavelength = 1e-4;

// These throw InputError. The first takes only PONI files. The others also take a CrystFEL .geom or
// a goniometer's JSON, for which they give a geometry that is not complete. `origin` names the text
// in messages; files that it refers to are also looked for beside it.
Geometry read_poni(const std::filesystem::path& path, const Notify& notify);
Geometry read_geometry_file(const std::filesystem::path& path, const Notify& notify);
Geometry parse_poni(std::string_view text, const std::filesystem::path& origin,
                    const Notify& notify, Notes notes = Notes::point_out);

// The keys as the text gives them. Throws InputError.
Settings poni_settings(std::string_view bytes, const std::filesystem::path& origin);

// Whether they are a goniometer's, or format_poni's for a geometry that is not complete.
bool is_other_than_poni(const Settings& settings);

// The geometry among other settings, which are left unused for the caller to judge.
Geometry read_geometry(Settings& settings, const std::filesystem::path& origin,
                       const Notify& notify);

// The shape that frames stored as (module, y, x) must make, one below the other; 0 x 0 if unknown.
Shape stacked_shape(const Geometry& geometry);

std::optional<double> read_wavelength(Settings& settings);

// Text from which parse_poni gets this geometry back exactly. So does pyFAI, unless it has panels
// or is not complete.
std::string format_poni(const Geometry& geometry);

}  // namespace ringsum

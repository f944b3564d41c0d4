// A detector to and from the keys of a PONI file, and the files that those name. Every reader
// throws InputError.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "common/notify.hpp"
#include "geometry/detector.hpp"
#include "geometry/spline.hpp"
#include "geometry_files/settings.hpp"

namespace ringsum {

// From Detector and Detector_config, or version 1's keys. Files are also sought beside `origin`.
// `distance`, from the sample, tells whether the pixel size can be in the same unit.
Detector read_detector(Settings& poni, double distance, const std::filesystem::path& origin,
                       const Notify& notify);

// The Detector and Detector_config lines.
std::string format_detector(const Detector& detector);

// The keys in Detector_config of the detector "Panels".
Detector read_panels(Settings& config);
std::string format_panels(const PanelSet& set);

Detector read_detector_file(const std::filesystem::path& path);

Spline read_spline(const std::filesystem::path& path);
Spline parse_spline(std::string_view bytes, const std::filesystem::path& origin);

}  // namespace ringsum

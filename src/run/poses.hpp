// What changes in a detector's geometry from frame to frame.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "geometry/geometry.hpp"
#include "output/description.hpp"  // Motor
#include "ringsum/options.hpp"
#include "source/source.hpp"

namespace ringsum {

// What is not set stays as the geometry has it. Metres and radians.
struct Pose {
  std::optional<std::array<double, 6>> placement;  // distance, poni1, poni2, rot1, rot2, rot3
  std::optional<double> wavelength;
  std::optional<double> incident_angle;
  std::optional<double> tilt_angle;

  Geometry applied_to(Geometry geometry) const;
  auto operator<=>(const Pose&) const = default;  // NOLINT(modernize-use-nullptr)
};

struct Poses {
  static constexpr int32_t unknown = -1;

  std::vector<Pose> distinct;     // in the order of their first frames; at least one
  std::vector<int32_t> of_frame;  // a place in `distinct`, or `unknown`
  std::vector<Motor> values;      // from which they come, where each frame has its own
};

// All below take options that have passed hold_geometry.

bool has_goniometer(const Options& options);
// Its motors; none without one.
std::vector<std::string> motors_of(const Options& options);

// One of its motors is not given as a single number.
bool has_moving_goniometer(const Options& options);
bool has_wavelength_for_each_frame(const Options& options);
// Whether the geometry depends on values that each frame has for itself.
bool has_poses(const Options& options);

// Values that `own` lacks are taken from `first`, the first detector's input. Throws InputError.
Poses find_poses(const Options& options, const Source& own, const Source& first,
                 const FrameSelection& frames, const Notify& notify);

// Options that describe this one pose, as load_recipe needs them.
Options at_pose(Options options, const Pose& pose);

}  // namespace ringsum

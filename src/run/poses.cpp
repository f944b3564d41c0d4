#include "run/poses.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "geometry_files/goniometer.hpp"
#include "geometry_files/poni.hpp"
#include "hdf5/transformations.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr double one_degree = std::numbers::pi / 180;

constexpr double Geometry::*placement_members[] = {&Geometry::distance, &Geometry::poni1,
                                                   &Geometry::poni2,    &Geometry::rot1,
                                                   &Geometry::rot2,     &Geometry::rot3};

bool is_for_each_frame(const PerFrame& given) {
  return std::holds_alternative<std::string>(given) ||
         std::holds_alternative<std::vector<double>>(given);
}

// Its notices were given when it was held.
Goniometer read_goniometer(const Options& options) {
  return {options.geometry->source, [](const std::string&) {}};
}

// Turns an option into a value for each frame taken.
struct ValueReader {
  const Source& own;
  const Source& first;
  const FrameSelection& frames;
  const Notify& notify;

  // No values if the option is not given.
  Motor read(const std::string& name, const std::string& flag, const PerFrame& given) const {
    Motor motor{name, "", {}, {}};
    if (const auto* number = std::get_if<double>(&given)) {
      motor.values.assign(frames.count, *number);
    } else if (const auto* array = std::get_if<std::vector<double>>(&given)) {
      if (std::ssize(*array) != own.promised_frames()) {
        throw InputError(fmt::format("{} has {} values, but the input has {} frames", flag,
                                     array->size(), own.promised_frames().value_or(0)));
      }
      for (int64_t at = 0; at < frames.count; ++at) {
        motor.values.push_back((*array)[frames.number(at)]);
      }
    } else if (const auto* where = std::get_if<std::string>(&given)) {
      FrameValues found = look_up(flag, *where);
      if (found.surplus > 0) {
        notify(fmt::format(
            "{} is longer than its frames by {}; its first value goes with the first frame", *where,
            found.surplus));
      }
      motor.units = std::move(found.units);
      motor.values = std::move(found.values);
    }
    return motor;
  }

  FrameValues look_up(const std::string& flag, const std::string& where) const {
    try {
      return own.values_of(where, frames);
    } catch (const InputError& error) {
      if (&own == &first) throw InputError(fmt::format("{}: {}", flag, error.what()));
    }
    return ValueReader{first, first, frames, notify}.look_up(flag, where);
  }
};

// In metres. A dataset may say that it holds other lengths, or energies.
Motor read_wavelengths(const ValueReader& reader, const PerFrame& given) {
  Motor motor = reader.read("wavelength", "--wavelength", given);
  const std::optional<double> at_one = hdf5::wavelength_at_one(motor.units);
  const std::optional<double> metres = motor.units.empty() ? 1 : hdf5::metres_per(motor.units);
  if (!metres && !at_one) {
    throw InputError(fmt::format(
        "--wavelength names values in '{}', which is no length or photon energy", motor.units));
  }
  for (double& value : motor.values) {
    value = !(value > 0) ? NAN : metres ? value * *metres : *at_one / value;
    if (!std::isfinite(value) || value <= longest_wavelength) continue;
    throw InputError(fmt::format(
        "--wavelength has a value of {:g} m, which is no X-ray's: give metres, or a dataset whose "
        "`units` attribute says what it holds, such as angstrom or keV",
        value));
  }
  motor.units = "m";
  return motor;
}

// In degrees.
Motor read_angles(const ValueReader& reader, const char* name, const char* flag,
                  const PerFrame& given) {
  Motor motor = reader.read(name, flag, given);
  const std::optional<double> radians =
      hdf5::radians_per(motor.units.empty() ? "deg" : motor.units);
  if (!radians) {
    throw InputError(fmt::format("{} names values in '{}', which is no angle", flag, motor.units));
  }
  if (radians != hdf5::radians_per("deg")) {
    for (double& value : motor.values) value *= *radians / one_degree;
  }
  motor.units = "degrees";
  return motor;
}

std::vector<Motor> read_motors(const ValueReader& reader, const Options& options,
                               const Goniometer& goniometer) {
  std::vector<Motor> motors;
  for (const std::string& name : goniometer.motors()) {
    const auto given = options.motors.find(name);
    if (given != options.motors.end()) {
      motors.push_back(reader.read(name, "--motor " + name, given->second));
    } else {
      const std::string remedy = fmt::format("the goniometer needs --motor {}=SOURCE", name);
      motors.push_back(reader.read(name, remedy, name));
    }
    if (motors.back().values.empty()) throw InputError("--motor " + name + " has no values");
  }
  return motors;
}

// Nothing if a value is of no use.
std::optional<Pose> pose_of_goniometer(const Goniometer& goniometer,
                                       const std::vector<Motor>& motors, int64_t frame) {
  std::vector<double> positions;
  positions.reserve(motors.size());
  for (const Motor& motor : motors) positions.push_back(motor.values[frame]);
  const std::optional<Geometry> geometry = goniometer.at(positions);
  if (!geometry) return std::nullopt;
  std::array<double, 6> placement{};
  std::ranges::transform(placement_members, placement.begin(),
                         [&](double Geometry::*member) { return (*geometry).*member; });
  return Pose{placement, geometry->wavelength, {}, {}};
}

// Returns whether the value is of use, or not needed.
bool take_value(const Motor& motor, int64_t frame, double factor, std::optional<double>& into) {
  if (motor.values.empty()) return true;
  into = motor.values[frame] * factor;
  return std::isfinite(motor.values[frame]);
}

}  // namespace

Geometry Pose::applied_to(Geometry geometry) const {
  if (placement) {
    for (size_t at = 0; at < placement->size(); ++at) {
      geometry.*placement_members[at] = (*placement)[at];
    }
    geometry.is_complete = true;
  }
  if (wavelength) geometry.wavelength = wavelength;
  if (incident_angle) geometry.sample.incident_angle = *incident_angle;
  if (tilt_angle) geometry.sample.tilt_angle = *tilt_angle;
  return geometry;
}

bool has_goniometer(const Options& options) {
  return options.geometry && !options.geometry->is_complete &&
         options.geometry->source->kind == GeometrySource::Kind::goniometer;
}

std::vector<std::string> motors_of(const Options& options) {
  if (!has_goniometer(options)) return {};
  return read_goniometer(options).motors();
}

bool has_moving_goniometer(const Options& options) {
  const auto moves = [&](const std::string& name) {
    const auto given = options.motors.find(name);
    return given == options.motors.end() || is_for_each_frame(given->second);
  };
  return std::ranges::any_of(motors_of(options), moves);
}

bool has_wavelength_for_each_frame(const Options& options) {
  if (options.wavelength != PerFrame()) return is_for_each_frame(options.wavelength);
  return has_moving_goniometer(options) && read_goniometer(options).has_wavelength_formula();
}

bool has_poses(const Options& options) {
  return has_moving_goniometer(options) || is_for_each_frame(options.wavelength) ||
         is_for_each_frame(options.incident_angle) || is_for_each_frame(options.tilt_angle);
}

Poses find_poses(const Options& options, const Source& own, const Source& first,
                 const FrameSelection& frames, const Notify& notify) {
  const ValueReader reader{own, first, frames, notify};
  std::optional<Goniometer> goniometer;
  Poses poses;
  if (has_goniometer(options)) {
    goniometer = read_goniometer(options);
    poses.values = read_motors(reader, options, *goniometer);
  }
  Motor wavelengths = read_wavelengths(reader, options.wavelength);
  Motor incident =
      read_angles(reader, "incident_angle", "--incident-angle", options.incident_angle);
  Motor tilt = read_angles(reader, "tilt_angle", "--tilt-angle", options.tilt_angle);

  std::map<Pose, int32_t> places;
  poses.of_frame.assign(frames.count, Poses::unknown);
  for (int64_t frame = 0; frame < frames.count; ++frame) {
    std::optional<Pose> pose =
        goniometer ? pose_of_goniometer(*goniometer, poses.values, frame) : Pose();
    if (!pose || !take_value(wavelengths, frame, 1, pose->wavelength) ||
        !take_value(incident, frame, one_degree, pose->incident_angle) ||
        !take_value(tilt, frame, one_degree, pose->tilt_angle)) {
      continue;
    }
    const auto [entry, is_new] = places.try_emplace(*pose, int32_t(places.size()));
    if (is_new) poses.distinct.push_back(*pose);
    poses.of_frame[frame] = entry->second;
  }
  if (poses.distinct.empty()) {
    throw InputError(
        "no frame has a geometry: in each, a motor, wavelength or angle is absent or not finite, "
        "or gives a distance or wavelength that is not above 0");
  }

  if (is_for_each_frame(options.wavelength)) {
    poses.values.push_back(std::move(wavelengths));
  } else if (has_wavelength_for_each_frame(options)) {
    for (const int32_t place : poses.of_frame) {
      wavelengths.values.push_back(place < 0 ? NAN : poses.distinct[place].wavelength.value_or(0));
    }
    poses.values.push_back(std::move(wavelengths));
  }
  if (is_for_each_frame(options.incident_angle)) poses.values.push_back(std::move(incident));
  if (is_for_each_frame(options.tilt_angle)) poses.values.push_back(std::move(tilt));
  return poses;
}

Options at_pose(Options options, const Pose& pose) {
  if (pose.placement) {
    options.geometry = std::make_shared<Geometry>(pose.applied_to(*options.geometry));
  }
  options.motors.clear();
  if (pose.wavelength) options.wavelength = *pose.wavelength;
  if (pose.incident_angle) options.incident_angle = *pose.incident_angle / one_degree;
  if (pose.tilt_angle) options.tilt_angle = *pose.tilt_angle / one_degree;
  return options;
}

}  // namespace ringsum

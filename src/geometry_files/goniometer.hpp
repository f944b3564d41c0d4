// pyFAI's goniometer files, which give a geometry for each position of some motors.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "common/notify.hpp"
#include "geometry/geometry.hpp"
#include "geometry_files/formula.hpp"

namespace ringsum {

class Goniometer {
 public:
  // Throws InputError.
  Goniometer(std::shared_ptr<const GeometrySource> source, const Notify& notify);

  const std::vector<std::string>& motors() const { return motors_; }
  bool has_wavelength_formula() const { return wavelength_.has_value(); }
  // What no motor changes: the detector, the source and any fixed wavelength. It is not complete.
  const Geometry& fixed_part() const { return fixed_; }

  // `positions` are in the order of motors(), and in the units of the calibration. Gives nothing if
  // one of them or a result is not finite, or the distance or wavelength is not above 0. Throws
  // InputError for a wavelength that cannot be in metres. Thread-safe.
  std::optional<Geometry> at(std::span<const double> positions) const;

 private:
  Geometry fixed_;
  std::vector<std::string> motors_;
  std::vector<double> values_;  // of the variables; the motors come first
  std::vector<std::pair<double Geometry::*, Formula>> placement_;
  std::optional<Formula> wavelength_;
};

}  // namespace ringsum

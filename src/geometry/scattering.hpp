// From points on the detector to scattering coordinates and corrections, in loops that vectorise.
#pragma once

#include <vector>

#include "geometry/geometry.hpp"
#include "geometry/pixel_coordinates.hpp"  // Polarization
#include "geometry/pixel_layout.hpp"
#include "geometry/unit.hpp"

namespace ringsum {

// Metres from the sample, z along the beam.
struct LabPoints {
  std::vector<double> x;
  std::vector<double> y;
  std::vector<double> z;
};

// Points on the detector are given from the point of normal incidence.
void to_laboratory(const Geometry& geometry, const DetectorPoints& points, LabPoints& out);
// Both are 1 at the point of normal incidence. The second is for points with a height.
void solid_angles(const DetectorPoints& points, double distance, std::vector<float>& out);
void solid_angles(const DetectorPoints& points, const DetectorPoints& normals, double distance,
                  std::vector<float>& out);

void coordinate_values(const LabPoints& points, Quantity quantity, const Geometry& geometry,
                       std::vector<double>& out);
void polarization_factors(const LabPoints& points, Polarization polarization,
                          std::vector<float>& out);

}  // namespace ringsum

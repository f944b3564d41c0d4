// Fit2D's description of a detector's distortion: two bicubic B-spline surfaces.
#pragma once

#include <array>
#include <filesystem>
#include <span>
#include <vector>

#include "common/image.hpp"

namespace ringsum {

constexpr size_t spline_order = 4;  // cubic

// Displacement in unbinned pixels, as a function of x (along a row) and y.
struct SplineSurface {
  std::vector<double> x_knots;
  std::vector<double> y_knots;
  std::vector<double> coefficients;  // y varies fastest
};

struct Spline {
  std::filesystem::path path;
  double x_min = 0;
  double y_min = 0;
  double x_max = 0;
  double y_max = 0;
  double pixel1 = 0;  // metres
  double pixel2 = 0;
  SplineSurface along_x;
  SplineSurface along_y;

  Shape shape() const;
};

// Evaluates a surface at the same x in one row after another. The surface must outlive it.
class SplineSampler {
 public:
  SplineSampler(const SplineSurface& surface, std::span<const double> xs);
  const std::vector<double>& at(double y);

 private:
  // The four B-splines that are not zero at a point.
  struct Basis {
    size_t first = 0;
    std::array<double, 4> weights{};
  };
  static Basis basis_at(const std::vector<double>& knots, double position);

  const SplineSurface& surface_;
  std::vector<Basis> columns_;
  std::vector<double> section_;
  std::vector<double> values_;
};

}  // namespace ringsum

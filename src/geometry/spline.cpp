#include "geometry/spline.hpp"

#include <algorithm>

namespace ringsum {

Shape Spline::shape() const {
  return {static_cast<int64_t>(y_max - y_min), static_cast<int64_t>(x_max - x_min)};
}

SplineSampler::SplineSampler(const SplineSurface& surface, std::span<const double> xs)
    : surface_(surface), section_(surface.x_knots.size() - spline_order), values_(xs.size()) {
  columns_.reserve(xs.size());
  for (double x : xs) columns_.push_back(basis_at(surface.x_knots, x));
}

// The Cox-de Boor recurrence. Outside the knots the surface keeps the value at their edge.
SplineSampler::Basis SplineSampler::basis_at(const std::vector<double>& knots, double position) {
  position = std::clamp(position, knots[spline_order - 1], knots[knots.size() - spline_order]);
  const size_t above =
      std::upper_bound(knots.begin() + spline_order, knots.end() - spline_order, position) -
      knots.begin();
  Basis basis{above - spline_order, {1, 0, 0, 0}};
  for (size_t degree = 1; degree < spline_order; ++degree) {
    double carried = 0;
    for (size_t i = 0; i < degree; ++i) {
      const double high = knots[above + i];
      const double low = knots[above + i - degree];
      const double share = basis.weights[i] / (high - low);
      basis.weights[i] = carried + share * (high - position);
      carried = share * (position - low);
    }
    basis.weights[degree] = carried;
  }
  return basis;
}

const std::vector<double>& SplineSampler::at(double y) {
  const auto weigh = [](const Basis& basis, const double* values) {
    double sum = 0;
    for (size_t i = 0; i < spline_order; ++i) sum += basis.weights[i] * values[basis.first + i];
    return sum;
  };
  const Basis row = basis_at(surface_.y_knots, y);
  const size_t stride = surface_.y_knots.size() - spline_order;
  for (size_t i = 0; i < section_.size(); ++i) {
    section_[i] = weigh(row, &surface_.coefficients[i * stride]);
  }
  for (size_t i = 0; i < values_.size(); ++i) values_[i] = weigh(columns_[i], section_.data());
  return values_;
}

}  // namespace ringsum

#include "geometry/scattering.hpp"

#include <cmath>
#include <numbers>

#include "geometry/arctangent.hpp"
#include "geometry/widest_vectors.hpp"

namespace ringsum {
namespace {

constexpr double pi = std::numbers::pi;

template <class Value, class Formula>
void fill(std::vector<Value>& out, size_t count, Formula formula) {
  out.resize(count);
  with_widest_vectors([values = out.data(), count, formula] {
    for (size_t i = 0; i < count; ++i) values[i] = static_cast<Value>(formula(i));
  });
}

template <class Value, class Formula>
void for_each_point(const LabPoints& points, std::vector<Value>& out, Formula formula) {
  fill(out, points.x.size(),
       [formula, x = points.x.data(), y = points.y.data(), z = points.z.data()](size_t i) {
         return formula(x[i], y[i], z[i]);
       });
}

template <class Value, class Formula>
void for_each_point(const DetectorPoints& points, std::vector<Value>& out, Formula formula) {
  fill(out, points.along1.size(),
       [formula, u = points.along1.data(), v = points.along2.data()](size_t i) {
         return formula(u[i], v[i]);
       });
}

// Of half the angle between the beam and a ray. 1 - cos is put in whichever form does not cancel.
inline double half_angle_sine(double across_squared, double z) {
  const double length = std::sqrt(across_squared + z * z);
  const double sum = length + std::abs(z);
  return std::sqrt((z > 0 ? across_squared : sum * sum) / (2 * length * sum));
}

void convert_from_q(Quantity quantity, std::vector<double>& values) {
  const auto convert = [&](auto formula) {
    for (double& q : values) q = formula(q);
  };
  switch (quantity) {
    case Quantity::d_spacing:
      return convert([](double q) { return 2e-9 * pi / q; });
    case Quantity::d_star_squared:
      return convert([](double q) { return q * q * (1 / (4 * pi * pi)); });
    case Quantity::log10_q:
      return convert([](double q) { return std::log10(1e9 * q); });
    case Quantity::log_q:
      return convert([](double q) { return std::log(q); });
    case Quantity::log1p_q:
      return convert([](double q) { return std::log1p(q); });
    case Quantity::log1p_q_angstrom:
      return convert([](double q) { return std::log1p(0.1 * q); });
    case Quantity::arcsinh_q:
      return convert([](double q) { return std::asinh(q); });
    case Quantity::arcsinh_q_angstrom:
      return convert([](double q) { return std::asinh(0.1 * q); });
    default:
      return;
  }
}

}  // namespace

// The terms are in pyFAI's order, so that a point on the azimuth's cut falls on the same side.
void to_laboratory(const Geometry& geometry, const DetectorPoints& points, LabPoints& out) {
  const double c1 = std::cos(geometry.rot1), s1 = std::sin(geometry.rot1);
  const double c2 = std::cos(geometry.rot2), s2 = std::sin(geometry.rot2);
  const double c3 = std::cos(geometry.rot3), s3 = std::sin(geometry.rot3);
  const double distance = geometry.distance;
  for_each_point(points, out.x, [=](double u, double v) {
    return u * c2 * s3 + v * (c1 * c3 + s1 * s2 * s3) - distance * (c1 * s2 * s3 - c3 * s1);
  });
  for_each_point(points, out.y, [=](double u, double v) {
    return u * c2 * c3 + v * (c3 * s1 * s2 - c1 * s3) - distance * (c1 * c3 * s2 + s1 * s3);
  });
  for_each_point(points, out.z,
                 [=](double u, double v) { return u * s2 - v * c2 * s1 + distance * c1 * c2; });
}

void solid_angles(const DetectorPoints& points, double distance, std::vector<float>& out) {
  for_each_point(points, out, [=](double u, double v) {
    const double cosine = distance / std::sqrt(distance * distance + (u * u + v * v));
    return cosine * cosine * cosine;
  });
}

void coordinate_values(const LabPoints& points, Quantity quantity, double wavelength,
                       std::vector<double>& out) {
  const double largest_q = 4e-9 * pi / wavelength;
  switch (quantity) {
    case Quantity::two_theta:
      return for_each_point(points, out, [](double x, double y, double z) {
        return arctangent(std::sqrt(x * x + y * y), z);
      });
    case Quantity::chi:
      return for_each_point(points, out,
                            [](double x, double y, double) { return arctangent(y, x); });
    case Quantity::r:
      return for_each_point(points, out,
                            [](double x, double y, double) { return std::sqrt(x * x + y * y); });
    case Quantity::qx:
      return for_each_point(points, out, [=](double x, double, double z) {
        return std::copysign(largest_q * half_angle_sine(x * x, z), x);
      });
    case Quantity::qy:
      return for_each_point(points, out, [=](double, double y, double z) {
        return std::copysign(largest_q * half_angle_sine(y * y, z), y);
      });
    default:
      for_each_point(points, out, [=](double x, double y, double z) {
        return largest_q * half_angle_sine(x * x + y * y, z);
      });
      convert_from_q(quantity, out);
  }
}

// (1 + cos^2(2 theta) - factor cos(2 (chi + offset)) sin^2(2 theta)) / 2, without the angles.
void polarization_factors(const LabPoints& points, Polarization polarization,
                          std::vector<float>& out) {
  const double straight = polarization.factor * std::cos(2 * polarization.offset);
  const double diagonal = polarization.factor * std::sin(2 * polarization.offset);
  for_each_point(points, out, [=](double x, double y, double z) {
    const double polarized = straight * (x * x - y * y) - diagonal * 2 * x * y;
    return 0.5 * (1 + (z * z - polarized) / (x * x + y * y + z * z));
  });
}

}  // namespace ringsum

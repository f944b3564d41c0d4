#include "geometry/scattering.hpp"

#include <cmath>
#include <numbers>

#include "geometry/arctangent.hpp"
#include "geometry/vector3.hpp"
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

// From the laboratory to the sample's axes: x across the beam, y along the surface's normal and z
// along the beam. The orientation comes first, then the incident angle, then the tilt.
struct SampleAxes {
  Vector3 x, y, z;

  explicit SampleAxes(const SampleAngles& sample) {
    constexpr Vector3 right{1, 0, 0}, left{-1, 0, 0}, up{0, 1, 0}, down{0, -1, 0}, beam{0, 0, 1};
    constexpr Vector3 horizontals[] = {right, left, left, right, down, down, up, up};
    constexpr Vector3 verticals[] = {up, up, down, down, left, right, right, left};
    const Vector3 across = horizontals[sample.orientation - 1];
    const Vector3 vertical = verticals[sample.orientation - 1];
    const double ca = std::cos(sample.incident_angle), sa = std::sin(sample.incident_angle);
    const double ct = std::cos(sample.tilt_angle), st = std::sin(sample.tilt_angle);
    const Vector3 normal = vertical * ca - beam * sa;
    x = across * ct + normal * st;
    y = normal * ct - across * st;
    z = beam * ca + vertical * sa;
  }

  Vector3 operator()(Vector3 v) const { return {x.dot(v), y.dot(v), z.dot(v)}; }
};

// `k` is the wave number, in 1/nm.
void fibre_values(const LabPoints& points, Quantity quantity, SampleAngles sample, double k,
                  std::vector<double>& out) {
  if (quantity >= Quantity::scattering_angle_vertical) sample = {0, 0, sample.orientation};
  const SampleAxes turn(sample);
  const auto of_ray = [&](auto formula) {
    for_each_point(points, out, [=](double x, double y, double z) {
      return formula(turn({x, y, z}));
    });
  };
  const auto of_q = [&](auto formula) {
    for_each_point(points, out, [=](double x, double y, double z) {
      const double scale = k / std::sqrt(x * x + y * y + z * z);
      return formula(turn({x * scale, y * scale, z * scale - k}));
    });
  };
  const auto in_plane = [](Vector3 q) {
    const double size = std::sqrt(q.x * q.x + q.z * q.z);
    return q.x > 0 ? size : -size;
  };
  switch (quantity) {
    case Quantity::qxgi:
      return of_q([](Vector3 q) { return q.x; });
    case Quantity::qygi:
      return of_q([](Vector3 q) { return q.y; });
    case Quantity::qzgi:
      return of_q([](Vector3 q) { return q.z; });
    case Quantity::qip:
      return of_q(in_plane);
    case Quantity::chigi:
      return of_q([=](Vector3 q) { return arctangent(in_plane(q), q.y); });
    case Quantity::exit_angle_vertical:
    case Quantity::scattering_angle_vertical:
      return of_ray([](Vector3 p) { return arctangent(p.y, std::sqrt(p.x * p.x + p.z * p.z)); });
    default:
      return of_ray([](Vector3 p) { return arctangent(p.x, p.z); });
  }
}

}  // namespace

// The terms are in pyFAI's order, so that a point on the azimuth's cut falls on the same side.
void to_laboratory(const Geometry& geometry, const DetectorPoints& points, LabPoints& out) {
  const double c1 = std::cos(geometry.rot1), s1 = std::sin(geometry.rot1);
  const double c2 = std::cos(geometry.rot2), s2 = std::sin(geometry.rot2);
  const double c3 = std::cos(geometry.rot3), s3 = std::sin(geometry.rot3);
  const auto each_point = [&](std::vector<double>& values, auto formula) {
    const double *u = points.along1.data(), *v = points.along2.data(), *h = points.height.data();
    const double distance = geometry.distance;
    if (points.height.empty()) {
      fill(values, points.along1.size(), [=](size_t i) { return formula(u[i], v[i], distance); });
    } else {
      fill(values, points.along1.size(),
           [=](size_t i) { return formula(u[i], v[i], distance + h[i]); });
    }
  };
  each_point(out.x, [=](double u, double v, double w) {
    return u * c2 * s3 + v * (c1 * c3 + s1 * s2 * s3) - w * (c1 * s2 * s3 - c3 * s1);
  });
  each_point(out.y, [=](double u, double v, double w) {
    return u * c2 * c3 + v * (c3 * s1 * s2 - c1 * s3) - w * (c1 * c3 * s2 + s1 * s3);
  });
  each_point(out.z,
             [=](double u, double v, double w) { return u * s2 - v * c2 * s1 + w * c1 * c2; });
}

void solid_angles(const DetectorPoints& points, double distance, std::vector<float>& out) {
  const double *u = points.along1.data(), *v = points.along2.data();
  fill(out, points.along1.size(), [=](size_t i) {
    const double cosine = distance / std::sqrt(distance * distance + (u[i] * u[i] + v[i] * v[i]));
    return cosine * cosine * cosine;
  });
}

void solid_angles(const DetectorPoints& points, const DetectorPoints& normals, double distance,
                  std::vector<float>& out) {
  const double *u = points.along1.data(), *v = points.along2.data(), *h = points.height.data();
  const double *nu = normals.along1.data(), *nv = normals.along2.data();
  const double* nh = normals.height.data();
  fill(out, points.along1.size(), [=](size_t i) {
    const double w = distance + h[i];
    const double range_squared = u[i] * u[i] + v[i] * v[i] + w * w;
    return std::abs(nu[i] * u[i] + nv[i] * v[i] + nh[i] * w) * distance * distance /
           (range_squared * std::sqrt(range_squared));
  });
}

void coordinate_values(const LabPoints& points, Quantity quantity, const Geometry& geometry,
                       std::vector<double>& out) {
  const double largest_q = 4e-9 * pi / geometry.wavelength.value_or(1);
  if (quantity > Quantity::qtot) {
    return fibre_values(points, quantity, geometry.sample, largest_q / 2, out);
  }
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

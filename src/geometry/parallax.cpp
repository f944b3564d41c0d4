#include "geometry/parallax.hpp"

#include <algorithm>
#include <cmath>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr int steps = 4096;

struct Ray {
  double recorded_sine;
  double shift;
};

// `opacity` is the sensor's thickness over the attenuation length; it may be infinite.
Ray trace(double sine, double distance, double attenuation, double opacity) {
  const double cosine = std::sqrt(1 - sine * sine);
  const double path = opacity / cosine;
  // The mean path of the photons that are absorbed, in attenuation lengths.
  const double mean_path = std::isinf(path) ? 1 : 1 - path / std::expm1(path);
  const double shift = sine * mean_path / attenuation;
  const double across = distance * sine + shift * cosine;
  return {across / std::hypot(across, distance * cosine), shift};
}

}  // namespace

Parallax::Parallax(const Geometry& geometry) : distance_(geometry.distance) {
  const std::optional<Sensor>& sensor = geometry.detector.sensor;
  if (!sensor || !geometry.wavelength) {
    throw InputError("the parallax correction needs the wavelength and the detector's sensor");
  }
  if (!geometry.detector.is_flat()) {
    throw InputError("the parallax correction needs a flat detector");
  }
  const double mu = attenuation(sensor->material, *geometry.wavelength);
  const double opacity = mu * sensor->thickness.value_or(INFINITY);
  Ray below{0, 0};
  shifts_.push_back(0);
  for (int step = 1; step <= steps; ++step) {
    const Ray above = trace(double{1} * step / steps, distance_, mu, opacity);
    const double slope = (above.shift - below.shift) / (above.recorded_sine - below.recorded_sine);
    while (shifts_.size() <= above.recorded_sine * steps) {
      const double sine = double{1} * shifts_.size() / steps;
      shifts_.push_back(below.shift + slope * (sine - below.recorded_sine));
    }
    below = above;
  }
  shifts_.resize(steps + 2, below.shift);
}

void Parallax::undo(DetectorPoints& points) const {
  for (size_t i = 0; i < points.along1.size(); ++i) {
    double& u = points.along1[i];
    double& v = points.along2[i];
    const double radius = std::sqrt(u * u + v * v);
    const double place = steps * radius / std::sqrt(radius * radius + distance_ * distance_);
    if (!(place > 0 && place <= steps)) continue;
    const auto step = static_cast<size_t>(place);
    const double shift = shifts_[step] + (place - step) * (shifts_[step + 1] - shifts_[step]);
    u *= 1 - shift / radius;
    v *= 1 - shift / radius;
  }
}

}  // namespace ringsum

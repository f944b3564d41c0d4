#include "synth/workload.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "codec/bitshuffle.hpp"
#include "geometry/pixel_locator.hpp"
#include "ringsum/error.hpp"
#include "synth/poisson.hpp"

namespace ringsum {
namespace {

// The standard fixes this generator's output, but not that of its distributions, so none is used.
using Random = std::mt19937_64;
constexpr int64_t whole_series = -1;

Random random_for(uint64_t seed, int64_t frame) {
  const auto number = static_cast<uint64_t>(frame);
  std::seed_seq words{seed, seed >> 32, number, number >> 32};
  return Random(words);
}

// formula(radial value, solid angle) at each pixel's centre.
template <class Formula>
std::vector<float> image_of(const Geometry& geometry, std::string_view unit_name, Formula formula) {
  const Shape shape = geometry.detector.shape.value();
  const Unit& unit = find_unit(unit_name);
  RowRequest request;
  request.centres = request.solid_angle = true;
  PixelLocator locator(geometry, shape, unit, false, request);
  std::vector<float> image;
  image.reserve(shape.pixels());
  for (int64_t y = 0; y < shape.rows; ++y) {
    const PixelRow& pixels = locator.locate(y);
    for (int64_t i = 0; i < shape.columns; ++i) {
      image.push_back(
          static_cast<float>(formula(pixels.first.centres[i] * unit.scale, pixels.solid_angle[i])));
    }
  }
  return image;
}

template <class Pixel>
std::vector<Pixel> draw_counts(const ExpectedCounts& expected, double brightness, Random& random) {
  std::vector<PoissonTable> tables;
  tables.reserve(expected.levels.size());
  for (double mean : expected.levels) tables.emplace_back(mean * brightness);
  std::vector<Pixel> counts(expected.level_of_pixel.size());
  uint64_t bits = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    bits = i % 2 == 0 ? random() : bits >> 32;
    counts[i] =
        static_cast<Pixel>(tables[expected.level_of_pixel[i]].draw(static_cast<uint32_t>(bits)));
  }
  return counts;
}

template <class Pixel>
std::vector<uint8_t> compress(const std::vector<Pixel>& pixels) {
  return encode_bitshuffle_lz4(
      {reinterpret_cast<const uint8_t*>(pixels.data()), pixels.size() * sizeof(Pixel)},
      sizeof(Pixel));
}

Workload ramp(uint64_t seed) {
  Geometry geometry;
  geometry.detector = named_detector("Eiger4M");
  geometry.wavelength = 1e-10;
  const std::vector<float> q = image_of(geometry, "q_nm^-1", [](double at, float) { return at; });
  // The tutorial tabulates 100 / (1 + q^2) at 100 points, then reads the table at 2theta.
  const double step = *std::max_element(q.begin(), q.end()) / 99.0;
  const auto table = [=](double point) { return 100 / (1 + point * point * step * step); };
  const std::vector<float> means = image_of(geometry, "2th_deg", [&](double at, float solid_angle) {
    const double point = std::floor(at / step);
    return std::lerp(table(point), table(point + 1), at / step - point) * solid_angle;
  });
  Random random = random_for(seed, whole_series);
  return {geometry, PixelType::uint32,
          [base = draw_counts<uint32_t>(round_to_levels(means), 1, random)](int64_t frame) {
            // Steps of 47 cover the offsets evenly even in a short stack.
            const auto offset = static_cast<uint32_t>(frame * 47 % 500);
            std::vector<uint32_t> counts = base;
            for (uint32_t& count : counts) count += offset;
            return compress(counts);
          }};
}

// The rings of a face-centred cubic powder on a falling background.
double ring_model(double q) {
  double intensity = 1 + 3 * std::exp(-q / 20);
  for (int n : {3, 4, 8, 11, 12, 16, 19, 20, 24, 27, 32, 35, 36, 40}) {
    const double widths = (q - 11.61 * std::sqrt(n)) / 0.08;
    if (std::abs(widths) < 8) intensity += 400.0 / n * std::exp(-0.5 * widths * widths);
  }
  return intensity;
}

std::vector<uint32_t> gaps_and_dead_pixels(const Detector& detector, uint64_t seed) {
  constexpr uint64_t dead_one_in = 10000;
  const Mask gaps = gap_mask(detector, detector.shape.value());
  Random random = random_for(seed, whole_series);
  std::vector<uint32_t> pixels;
  for (uint32_t pixel = 0; pixel < gaps.values.size(); ++pixel) {
    if (random() % dead_one_in == 0 || gaps.values[pixel] != 0) pixels.push_back(pixel);
  }
  return pixels;
}

template <class Pixel>
Workload rings(uint64_t seed, PixelType type, double mean_counts) {
  const Geometry geometry{.detector = named_detector("Eiger2_4M"),
                          .distance = 0.2,
                          .poni1 = 0.0791,
                          .poni2 = 0.0744,
                          .rot1 = 0.021,
                          .rot2 = -0.013,
                          .wavelength = 0.4e-10};
  const std::vector<float> model =
      image_of(geometry, "q_nm^-1", [](double q, float) { return ring_model(q); });
  const double scale =
      mean_counts * model.size() / std::accumulate(model.begin(), model.end(), 0.0);
  return {geometry, type,
          [=, expected = round_to_levels(model),
           dead = gaps_and_dead_pixels(geometry.detector, seed)](int64_t frame) {
            constexpr Pixel invalid = std::numeric_limits<Pixel>::max();
            constexpr int overflows = 5;
            Random random = random_for(seed, frame);
            auto counts = draw_counts<Pixel>(expected, scale * (1 + 0.3 * std::sin(frame)), random);
            for (uint32_t pixel : dead) counts[pixel] = invalid;
            for (int i = 0; i < overflows; ++i) counts[random() % counts.size()] = invalid;
            return compress(counts);
          }};
}

}  // namespace

Workload make_workload(std::string_view name, uint64_t seed) {
  if (name == "ramp") return ramp(seed);
  if (name == "powder") return rings<uint32_t>(seed, PixelType::uint32, 30);
  if (name == "sparse") return rings<uint16_t>(seed, PixelType::uint16, 0.01);
  throw InputError(
      fmt::format("the workload '{}' is unknown; choose ramp, powder or sparse", name));
}

}  // namespace ringsum

#include "geometry/pixel_locator.hpp"

#include <fmt/format.h>

#include <cmath>

#include "geometry/parallax.hpp"
#include "geometry/pixel_layout.hpp"
#include "geometry/scattering.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// One corner of every pixel in a row.
struct CornerLine {
  int64_t boundary = -1;  // between which rows it lies, where neighbours share it
  std::vector<float> first;
  std::vector<float> second;
};

bool is_on_fast_path(Quantity quantity) {
  return quantity == Quantity::two_theta || quantity == Quantity::q || quantity == Quantity::r ||
         quantity == Quantity::chi;
}

void check_locatable(const Geometry& geometry, Shape frame, const UnitPair& units) {
  if (!geometry.is_complete) {
    throw InputError(geometry.source->path.string() + " places no pixels without an input");
  }
  require_fit(geometry.detector, frame);
  if (geometry.sample.orientation < 1 || geometry.sample.orientation > 8) {
    throw InputError("the sample orientation must be from 1 to 8");
  }
  for (const Unit& unit : {units.first, units.second}) {
    if (!unit.needs_wavelength() || geometry.wavelength) continue;
    throw InputError(
        fmt::format("the unit {} needs a wavelength, and the geometry has none; add a line such as "
                    "'Wavelength: 1e-10' (in metres) to the PONI file, give --wavelength, or use "
                    "--unit 2th_deg",
                    unit.name));
  }
}

void interleave(const float* a, const float* b, const float* c, const float* d, size_t count,
                std::vector<std::array<float, 4>>& out) {
  out.resize(count);
  for (size_t i = 0; i < count; ++i) out[i] = {a[i], b[i], c[i], d[i]};
}

void find_sign_changes(const std::vector<std::array<float, 4>>& pixels, std::vector<uint8_t>& out) {
  out.resize(pixels.size());
  for (size_t i = 0; i < pixels.size(); ++i) {
    int negative = 0;
    for (const float corner : pixels[i]) negative += std::signbit(corner);
    out[i] = negative % 4 != 0;
  }
}

}  // namespace

struct PixelLocator::State {
  Geometry geometry;
  Shape frame;
  Quantity first = Quantity::q;
  Quantity second = Quantity::chi;
  const RowCoordinate* jumping = nullptr;  // one of `result` that jumps at the missing wedge
  bool flip_rows = false;
  RowRequest request;
  std::unique_ptr<PixelLayout> layout;
  std::optional<Parallax> parallax;

  DetectorPoints on_detector;
  DetectorPoints normals;
  LabPoints laboratory;
  std::vector<double> values;
  std::array<CornerLine, 4> corners;
  PixelRow result;
  int64_t located = -1;
  std::array<DetectorPoints, 4> outline;  // corners A to D of the pixel row `outlined`
  int64_t outlined = -1;

  void place(int64_t y, Spot spot);
  void project();
  void evaluate(Quantity quantity, std::vector<double>& out) const;
  void locate_centres(int64_t y);
  void locate_corner(int64_t y, Spot spot, CornerLine& line);
  void locate_corners(int64_t y);
};

void PixelLocator::State::place(int64_t y, Spot spot) {
  layout->points(y, spot, on_detector);
  // Off its fast path pyFAI multiplies index by pixel size in float32. Near the beam that moves the
  // end of a d or log q axis, and with it every bin, so the same is done here.
  const bool plain = is_on_fast_path(first) && is_on_fast_path(second);
  const bool rounded = spot != Spot::centre && (!plain || parallax);
  const auto measure_from = [rounded](double origin, double pixel, std::vector<double>& positions) {
    if (rounded) {
      for (double& position : positions) {
        position = static_cast<float>(position / pixel) * static_cast<float>(pixel);
      }
    }
    for (double& position : positions) position -= origin;
  };
  measure_from(geometry.poni1, geometry.detector.pixel1, on_detector.along1);
  measure_from(geometry.poni2, geometry.detector.pixel2, on_detector.along2);
}

void PixelLocator::State::project() {
  if (parallax) parallax->undo(on_detector);
  to_laboratory(geometry, on_detector, laboratory);
}

void PixelLocator::State::evaluate(Quantity quantity, std::vector<double>& out) const {
  coordinate_values(laboratory, quantity, geometry, out);
}

void PixelLocator::State::locate_centres(int64_t y) {
  place(y, Spot::centre);
  if (request.solid_angle && !on_detector.height.empty()) {
    layout->normals(y, normals);
    solid_angles(on_detector, normals, geometry.distance, result.solid_angle);
  } else if (request.solid_angle) {
    solid_angles(on_detector, geometry.distance, result.solid_angle);
    layout->scale_by_area(y, result.solid_angle);
  }
  if (!request.centres && !request.polarization) return;
  project();
  if (request.centres) evaluate(first, result.first.centres);
  if (request.centres && request.second) evaluate(second, result.second.centres);
  if (request.polarization) {
    polarization_factors(laboratory, *request.polarization, result.polarization);
  }
}

void PixelLocator::State::locate_corner(int64_t y, Spot spot, CornerLine& line) {
  place(y, spot);
  project();
  evaluate(first, values);
  line.first.assign(values.begin(), values.end());
  if (!request.second) return;
  evaluate(second, values);
  line.second.assign(values.begin(), values.end());
}

void PixelLocator::State::locate_corners(int64_t y) {
  const bool shared = layout->contiguous();
  if (shared && (corners[1].boundary == y || corners[0].boundary == y + 1)) {
    std::swap(corners[0], corners[1]);
  }
  for (int corner = 0; corner < (shared ? 2 : 4); ++corner) {
    if (shared && corners[corner].boundary == y + corner) continue;
    locate_corner(y, static_cast<Spot>(corner), corners[corner]);
    corners[corner].boundary = y + corner;
  }
  const auto gather = [&](auto member, std::vector<std::array<float, 4>>& out) {
    const auto line = [&](int corner) { return (corners[corner].*member).data(); };
    interleave(line(0), line(1), shared ? line(1) + 1 : line(2), shared ? line(0) + 1 : line(3),
               frame.columns, out);
  };
  gather(&CornerLine::first, result.first.corners);
  if (request.second) gather(&CornerLine::second, result.second.corners);
  if (jumping) find_sign_changes(jumping->corners, result.across_wedge);
}

PixelLocator::PixelLocator(const Geometry& geometry, Shape frame, const UnitPair& units,
                           bool flip_rows, const RowRequest& request)
    : state_(std::make_unique<State>()) {
  check_locatable(geometry, frame, units);
  state_->geometry = geometry;
  state_->frame = frame;
  state_->first = units.first.quantity;
  state_->second = units.second.quantity;
  if (units.second.jumps_at_wedge() && request.second) state_->jumping = &state_->result.second;
  if (units.first.jumps_at_wedge()) state_->jumping = &state_->result.first;
  state_->flip_rows = flip_rows;
  state_->request = request;
  state_->layout = make_pixel_layout(state_->geometry.detector, frame);
  if (geometry.parallax) state_->parallax.emplace(geometry);
}

PixelLocator::~PixelLocator() = default;

const PixelRow& PixelLocator::locate(int64_t y) {
  State& state = *state_;
  const RowRequest& request = state.request;
  if (state.flip_rows) y = state.frame.rows - 1 - y;
  state.located = y;
  if (request.centres || request.solid_angle || request.polarization) state.locate_centres(y);
  if (request.corners) state.locate_corners(y);
  return state.result;
}

void PixelLocator::subdivide(size_t column, int steps, PixelMesh& mesh) {
  State& state = *state_;
  const bool shared = state.layout->contiguous();
  for (int corner = 0; state.outlined != state.located && corner < (shared ? 2 : 4); ++corner) {
    state.layout->points(state.located, static_cast<Spot>(corner), state.outline[corner]);
  }
  state.outlined = state.located;
  const auto interpolate = [&](std::vector<double> DetectorPoints::*axis, double origin) {
    const auto at = [&](int corner) {
      const bool is_neighbours = shared && corner >= 2;
      return (state.outline[is_neighbours ? 3 - corner : corner].*axis)[column + is_neighbours];
    };
    const double a = at(0) - origin, b = at(1) - origin, c = at(2) - origin, d = at(3) - origin;
    (state.on_detector.*axis).clear();
    for (int down = 0; down <= steps; ++down) {
      const double from = a + (b - a) * down / steps, to = d + (c - d) * down / steps;
      for (int across = 0; across <= steps; ++across) {
        (state.on_detector.*axis).push_back(from + (to - from) * across / steps);
      }
    }
  };
  interpolate(&DetectorPoints::along1, state.geometry.poni1);
  interpolate(&DetectorPoints::along2, state.geometry.poni2);
  if (!state.outline[0].height.empty()) interpolate(&DetectorPoints::height, 0);
  state.project();
  state.evaluate(state.first, mesh.first);
  state.evaluate(state.second, mesh.second);
  if (!state.jumping) return;
  state.evaluate(Quantity::qxgi, mesh.qxgi);
  state.evaluate(Quantity::qygi, mesh.qygi);
  state.evaluate(Quantity::qzgi, mesh.qzgi);
}

bool PixelLocator::mirrored() const {
  const int orientation = state_->geometry.detector.orientation;
  return orientation == 2 || orientation == 4;
}

CoordinateFactory pixel_coordinates(const Geometry& geometry, Shape frame, const UnitPair& units,
                                    bool flip_rows) {
  check_locatable(geometry, frame, units);
  return [=](const RowRequest& request) {
    return std::make_unique<PixelLocator>(geometry, frame, units, flip_rows, request);
  };
}

}  // namespace ringsum

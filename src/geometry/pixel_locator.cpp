#include "geometry/pixel_locator.hpp"

#include <fmt/format.h>

#include "common/error.hpp"
#include "geometry/parallax.hpp"
#include "geometry/pixel_layout.hpp"
#include "geometry/scattering.hpp"

namespace ringsum {
namespace {

// One corner of every pixel in a row.
struct CornerLine {
  int64_t boundary = -1;  // between which rows it lies, where neighbours share it
  std::vector<float> radial;
  std::vector<float> chi;
};

void interleave(const float* a, const float* b, const float* c, const float* d, size_t count,
                std::vector<std::array<float, 4>>& out) {
  out.resize(count);
  for (size_t i = 0; i < count; ++i) out[i] = {a[i], b[i], c[i], d[i]};
}

}  // namespace

struct PixelLocator::State {
  Geometry geometry;
  Shape frame;
  Quantity quantity = Quantity::q;
  bool flip_rows = false;
  RowRequest request;
  std::unique_ptr<PixelLayout> layout;
  std::optional<Parallax> parallax;

  PlanePoints plane;
  LabPoints laboratory;
  std::vector<double> values;
  std::array<CornerLine, 4> corners;
  PixelRow result;
  int64_t located = -1;
  std::array<PlanePoints, 4> outline;  // corners A to D of the row `outlined`
  int64_t outlined = -1;

  void place(int64_t row, Spot spot);
  void project();
  void radial(std::vector<double>& out) const;
  void locate_centres(int64_t row);
  void locate_corner(int64_t row, Spot spot, CornerLine& line);
  void locate_corners(int64_t row);
};

void PixelLocator::State::place(int64_t row, Spot spot) {
  layout->points(row, spot, plane);
  // Off its fast path pyFAI multiplies index by pixel size in float32. Near the beam that moves the
  // end of a d or log q axis, and with it every bin, so the same is done here.
  const bool plain =
      quantity == Quantity::two_theta || quantity == Quantity::q || quantity == Quantity::r;
  const bool rounded = spot != Spot::centre && (!plain || parallax);
  const auto measure_from = [rounded](double origin, double pixel, std::vector<double>& positions) {
    if (rounded) {
      for (double& position : positions) {
        position = static_cast<float>(position / pixel) * static_cast<float>(pixel);
      }
    }
    for (double& position : positions) position -= origin;
  };
  measure_from(geometry.poni1, geometry.detector.pixel1, plane.along1);
  measure_from(geometry.poni2, geometry.detector.pixel2, plane.along2);
}

void PixelLocator::State::project() {
  if (parallax) parallax->undo(plane);
  to_laboratory(geometry, plane, laboratory);
}

void PixelLocator::State::radial(std::vector<double>& out) const {
  radial_values(laboratory, quantity, geometry.wavelength.value_or(1), out);
}

void PixelLocator::State::locate_centres(int64_t row) {
  place(row, Spot::centre);
  if (request.solid_angle) {
    solid_angles(plane, geometry.distance, result.solid_angle);
    layout->scale_by_area(row, result.solid_angle);
  }
  if (!request.centres && !request.polarization) return;
  project();
  if (request.centres) radial(result.radial);
  if (request.centres && request.chi) azimuths(laboratory, result.chi);
  if (request.polarization) {
    polarization_factors(laboratory, *request.polarization, result.polarization);
  }
}

void PixelLocator::State::locate_corner(int64_t row, Spot spot, CornerLine& line) {
  place(row, spot);
  project();
  radial(values);
  line.radial.assign(values.begin(), values.end());
  if (!request.chi) return;
  azimuths(laboratory, values);
  line.chi.assign(values.begin(), values.end());
}

void PixelLocator::State::locate_corners(int64_t row) {
  const bool shared = layout->contiguous();
  if (shared && (corners[1].boundary == row || corners[0].boundary == row + 1)) {
    std::swap(corners[0], corners[1]);
  }
  for (int corner = 0; corner < (shared ? 2 : 4); ++corner) {
    if (shared && corners[corner].boundary == row + corner) continue;
    locate_corner(row, static_cast<Spot>(corner), corners[corner]);
    corners[corner].boundary = row + corner;
  }
  const auto gather = [&](auto member, std::vector<std::array<float, 4>>& out) {
    const auto line = [&](int corner) { return (corners[corner].*member).data(); };
    interleave(line(0), line(1), shared ? line(1) + 1 : line(2), shared ? line(0) + 1 : line(3),
               frame.columns, out);
  };
  gather(&CornerLine::radial, result.corner_radial);
  if (request.chi) gather(&CornerLine::chi, result.corner_chi);
}

PixelLocator::PixelLocator(const Geometry& geometry, Shape frame, const Unit& unit, bool flip_rows,
                           const RowRequest& request)
    : state_(std::make_unique<State>()) {
  require_fit(geometry.detector, frame);
  if (unit.needs_wavelength() && !geometry.wavelength) {
    throw InputError(
        fmt::format("the unit {} needs a wavelength, and the geometry has none; add a line such as "
                    "'Wavelength: 1e-10' (in metres) to the PONI file, or use --unit 2th_deg",
                    unit.name));
  }
  state_->geometry = geometry;
  state_->frame = frame;
  state_->quantity = unit.quantity;
  state_->flip_rows = flip_rows;
  state_->request = request;
  state_->layout = make_pixel_layout(state_->geometry.detector, frame);
  if (geometry.parallax) state_->parallax.emplace(geometry);
}

PixelLocator::~PixelLocator() = default;

const PixelRow& PixelLocator::locate(int64_t row) {
  State& state = *state_;
  const RowRequest& request = state.request;
  if (state.flip_rows) row = state.frame.rows - 1 - row;
  state.located = row;
  if (request.centres || request.solid_angle || request.polarization) state.locate_centres(row);
  if (request.corners) state.locate_corners(row);
  return state.result;
}

void PixelLocator::subdivide(size_t column, int steps, PixelMesh& mesh) {
  State& state = *state_;
  const bool shared = state.layout->contiguous();
  for (int corner = 0; state.outlined != state.located && corner < (shared ? 2 : 4); ++corner) {
    state.layout->points(state.located, static_cast<Spot>(corner), state.outline[corner]);
  }
  state.outlined = state.located;
  const auto interpolate = [&](std::vector<double> PlanePoints::*axis, double origin) {
    const auto at = [&](int corner) {
      const bool is_neighbours = shared && corner >= 2;
      return (state.outline[is_neighbours ? 3 - corner : corner].*axis)[column + is_neighbours];
    };
    const double a = at(0) - origin, b = at(1) - origin, c = at(2) - origin, d = at(3) - origin;
    (state.plane.*axis).clear();
    for (int down = 0; down <= steps; ++down) {
      const double from = a + (b - a) * down / steps, to = d + (c - d) * down / steps;
      for (int across = 0; across <= steps; ++across) {
        (state.plane.*axis).push_back(from + (to - from) * across / steps);
      }
    }
  };
  interpolate(&PlanePoints::along1, state.geometry.poni1);
  interpolate(&PlanePoints::along2, state.geometry.poni2);
  state.project();
  state.radial(mesh.radial);
  azimuths(state.laboratory, mesh.chi);
}

bool PixelLocator::mirrored() const {
  const int orientation = state_->geometry.detector.orientation;
  return orientation == 2 || orientation == 4;
}

}  // namespace ringsum

#include "geometry/pixel_layout.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "geometry/detector_model.hpp"
#include "geometry/panels.hpp"
#include "geometry/spline.hpp"

namespace ringsum {
namespace {

bool mirrors_rows(const Detector& detector) { return detector.orientation <= 2; }
bool mirrors_columns(const Detector& detector) {
  return detector.orientation == 1 || detector.orientation == 4;
}

// Positions along one axis, in storage order.
struct AxisPositions {
  std::vector<double> edges;  // one more than centres
  std::vector<double> centres;

  AxisPositions mirrored_if(bool mirror) && {
    if (mirror) {
      std::reverse(edges.begin(), edges.end());
      std::reverse(centres.begin(), centres.end());
    }
    return std::move(*this);
  }

  double at(int64_t y, Spot spot) const {
    if (spot == Spot::centre) return centres[y];
    return edges[spot == Spot::a || spot == Spot::d ? y : y + 1];
  }
};

AxisPositions even_positions(int64_t count, double pitch) {
  AxisPositions positions;
  for (int64_t i = 0; i <= count; ++i) positions.edges.push_back(pitch * i);
  for (int64_t i = 0; i < count; ++i) positions.centres.push_back(pitch * (i + 0.5));
  return positions;
}

struct Modules {
  int64_t unbinned_pixels;
  int64_t module_pixels;
  int64_t binning;
  double border_width;
};

AxisPositions wide_border_positions(int64_t count, double pitch, const Modules& modules) {
  const int64_t size = modules.module_pixels;
  const auto is_inner_border = [&](int64_t edge) {
    return edge % size == 0 && edge > 0 && edge / size < modules.unbinned_pixels / size;
  };
  AxisPositions positions{{0.0}, {}};
  double position = 0;
  for (int64_t i = 0; i < count * modules.binning; ++i) {
    const bool wide = is_inner_border(i) || is_inner_border(i + 1);
    position += pitch / modules.binning * (wide ? modules.border_width : 1);
    if ((i + 1) % modules.binning != 0) continue;
    positions.centres.push_back((positions.edges.back() + position) / 2);
    positions.edges.push_back(position);
  }
  return positions;
}

// Straight rows and columns that touch.
class StraightLayout : public PixelLayout {
 public:
  StraightLayout(AxisPositions rows, AxisPositions columns)
      : rows_(std::move(rows)), columns_(std::move(columns)) {}
  bool contiguous() const override { return true; }

  void points(int64_t y, Spot spot, DetectorPoints& out) override {
    out.along2 = spot == Spot::centre ? columns_.centres : columns_.edges;
    out.along1.assign(out.along2.size(), rows_.at(y, spot));
  }

 private:
  AxisPositions rows_;
  AxisPositions columns_;
};

// A grid in which each row is moved as a whole.
class ShiftedLayout : public PixelLayout {
 public:
  struct Shift {
    double along1;
    double along2;
  };

  ShiftedLayout(AxisPositions rows, AxisPositions columns, std::vector<Shift> shifts)
      : rows_(std::move(rows)), columns_(std::move(columns)), shifts_(std::move(shifts)) {}
  bool contiguous() const override { return false; }

  void points(int64_t y, Spot spot, DetectorPoints& out) override {
    const size_t count = columns_.centres.size();
    const auto first = spot == Spot::centre
                           ? columns_.centres.begin()
                           : columns_.edges.begin() + (spot == Spot::c || spot == Spot::d ? 1 : 0);
    out.along2.assign(first, first + count);
    for (double& position : out.along2) position += shifts_[y].along2;
    out.along1.assign(count, rows_.at(y, spot) + shifts_[y].along1);
  }

 private:
  AxisPositions rows_;
  AxisPositions columns_;
  std::vector<Shift> shifts_;
};

// A grid bent by a spline. Positions are in the spline's own, unbinned, pixels.
class SplineLayout : public PixelLayout {
 public:
  SplineLayout(const Spline& spline, AxisPositions rows, AxisPositions columns)
      : spline_(spline),
        rows_(std::move(rows)),
        columns_(std::move(columns)),
        x_at_edges_(spline.along_x, columns_.edges),
        y_at_edges_(spline.along_y, columns_.edges),
        x_at_centres_(spline.along_x, columns_.centres),
        y_at_centres_(spline.along_y, columns_.centres) {}
  bool contiguous() const override { return true; }

  void points(int64_t y, Spot spot, DetectorPoints& out) override {
    const bool centre = spot == Spot::centre;
    const double down = rows_.at(y, spot);
    const std::vector<double>& xs = centre ? columns_.centres : columns_.edges;
    out.along1 = (centre ? y_at_centres_ : y_at_edges_).at(down);
    out.along2 = (centre ? x_at_centres_ : x_at_edges_).at(down);
    for (size_t i = 0; i < xs.size(); ++i) {
      out.along1[i] = spline_.pixel1 * (out.along1[i] + down);
      out.along2[i] = spline_.pixel2 * (out.along2[i] + xs[i]);
    }
  }

  void scale_by_area(int64_t y, std::span<float> values) override {
    const std::vector<double>& dx = x_at_edges_.at(rows_.centres[y]);
    const std::vector<double> dy_before = y_at_centres_.at(rows_.edges[y]);
    const std::vector<double>& dy_after = y_at_centres_.at(rows_.edges[y + 1]);
    const double height = rows_.edges[1] - rows_.edges[0];
    const double width = columns_.edges[1] - columns_.edges[0];
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] *= (1 + (dx[i + 1] - dx[i]) / width) * (1 + (dy_after[i] - dy_before[i]) / height);
    }
  }

 private:
  const Spline& spline_;
  AxisPositions rows_;
  AxisPositions columns_;
  SplineSampler x_at_edges_;
  SplineSampler y_at_edges_;
  SplineSampler x_at_centres_;
  SplineSampler y_at_centres_;
};

void resize(DetectorPoints& points, int64_t count, bool with_height) {
  points.along1.resize(count);
  points.along2.resize(count);
  points.height.resize(with_height ? count : 0);
}

void store(DetectorPoints& points, int64_t index, Vector3 point) {
  points.along1[index] = point.y;
  points.along2[index] = point.x;
  if (!points.height.empty()) points.height[index] = point.z;
}

// Each pixel's corners, as a detector file lists them.
class CornerArrayLayout : public PixelLayout {
 public:
  CornerArrayLayout(const DetectorFile& file, int64_t columns) : file_(file), columns_(columns) {}
  bool contiguous() const override { return false; }

  void points(int64_t y, Spot spot, DetectorPoints& out) override {
    resize(out, columns_, file_.has_heights);
    for (int64_t x = 0; x < columns_; ++x) {
      const auto at = [&](Spot which) { return corner(y, x, which); };
      store(out, x,
            spot == Spot::centre ? (at(Spot::a) + at(Spot::b) + at(Spot::c) + at(Spot::d)) * 0.25
                                 : at(spot));
    }
  }

  // All of length 1: as on a flat detector, a wide pixel gets no extra weight.
  void normals(int64_t y, DetectorPoints& out) override {
    resize(out, columns_, true);
    for (int64_t x = 0; x < columns_; ++x) {
      const auto at = [&](Spot which) { return corner(y, x, which); };
      const Vector3 normal = (at(Spot::c) - at(Spot::a)).cross(at(Spot::d) - at(Spot::b));
      store(out, x, normal * (1 / normal.length()));
    }
  }

 private:
  Vector3 corner(int64_t y, int64_t x, Spot spot) const {
    const float* values = &file_.corners[((y * columns_ + x) * 4 + static_cast<int>(spot)) * 3];
    return {values[2], values[1], values[0]};
  }

  const DetectorFile& file_;
  int64_t columns_;
};

// Pixels that are in no panel lie at NaN, and so in no bin.
class PanelLayout : public PixelLayout {
 public:
  PanelLayout(const Detector& detector, int64_t columns) : detector_(detector), columns_(columns) {}
  bool contiguous() const override { return false; }

  void points(int64_t y, Spot spot, DetectorPoints& out) override {
    const double down = spot == Spot::centre ? 0.5 : spot == Spot::b || spot == Spot::c;
    const double across = spot == Spot::centre ? 0.5 : spot == Spot::c || spot == Spot::d;
    fill_row(y, out, [&](const Panel& panel) {
      const Vector3 start = panel.corner + panel.slow * (y - panel.origin.rows + down);
      return [=, fast = panel.fast](int x) { return start + fast * (x + across); };
    });
  }

  void normals(int64_t y, DetectorPoints& out) override {
    fill_row(y, out, [&](const Panel& panel) {
      const double nominal_area = detector_.pixel1 * detector_.pixel2;
      return [normal = panel.slow.cross(panel.fast) * (1 / nominal_area)](int) { return normal; };
    });
  }

 private:
  // `formula_for(panel)` gives a function of the column within that panel.
  template <class FormulaFor>
  void fill_row(int64_t y, DetectorPoints& out, FormulaFor formula_for) const {
    for (auto* values : {&out.along1, &out.along2, &out.height}) values->assign(columns_, NAN);
    for (const Panel& panel : detector_.panels->panels) {
      if (y < panel.origin.rows || y >= panel.origin.rows + panel.size.rows) continue;
      const auto formula = formula_for(panel);
      for (int x = 0; x < panel.size.columns; ++x) store(out, panel.origin.columns + x, formula(x));
    }
  }

  const Detector& detector_;
  int64_t columns_;
};

// Each hexagon stands as the rectangle of its area, centred where pyFAI's calibration puts the
// pixel: a quarter of the pitch beyond the hexagon's own centre.
std::vector<ShiftedLayout::Shift> hexagonal_shifts(const Detector& detector, int64_t rows) {
  const double to_centre = detector.pixel2 / std::numbers::sqrt3 - detector.pixel1 / 2;
  std::vector<ShiftedLayout::Shift> shifts;
  for (int64_t y = 0; y < rows; ++y) {
    const int64_t placed = mirrors_rows(detector) ? rows - 1 - y : y;
    shifts.push_back({to_centre, detector.pixel2 * (placed % 2 == 0 ? 0.25 : 0.75)});
  }
  return shifts;
}

std::vector<ShiftedLayout::Shift> strip_shifts(const Detector& detector, int64_t rows) {
  std::vector<ShiftedLayout::Shift> shifts;
  for (int64_t y = 0; y < rows; ++y) {
    const int64_t strip = y * detector.binning.rows / detector.module.rows;
    shifts.push_back({strip * detector.model->family.strip_spacing, 0});
  }
  return shifts;
}

}  // namespace

std::unique_ptr<PixelLayout> make_pixel_layout(const Detector& detector, Shape frame) {
  if (detector.panels) return std::make_unique<PanelLayout>(detector, frame.columns);
  if (detector.file && !detector.file->corners.empty()) {
    return std::make_unique<CornerArrayLayout>(*detector.file, frame.columns);
  }
  const Shape binning = detector.binning;
  const DetectorFamily family = detector.model ? detector.model->family : DetectorFamily{};
  const bool wide_rows = family.grid == PixelPattern::wide_borders;
  const bool wide_columns = wide_rows || family.grid == PixelPattern::spaced_strips;
  const double pitch1 = detector.spline ? binning.rows : detector.pixel1;
  const double pitch2 = detector.spline ? binning.columns : detector.pixel2;
  const Modules down{detector.unbinned.rows, detector.module.rows, binning.rows,
                     family.border_width};
  const Modules across{detector.unbinned.columns, detector.module.columns, binning.columns,
                       family.border_width};
  AxisPositions rows = (wide_rows ? wide_border_positions(frame.rows, pitch1, down)
                                  : even_positions(frame.rows, pitch1))
                           .mirrored_if(mirrors_rows(detector));
  AxisPositions columns = (wide_columns ? wide_border_positions(frame.columns, pitch2, across)
                                        : even_positions(frame.columns, pitch2))
                              .mirrored_if(mirrors_columns(detector));
  if (detector.spline) {
    return std::make_unique<SplineLayout>(*detector.spline, std::move(rows), std::move(columns));
  }
  if (family.grid == PixelPattern::hexagonal || family.grid == PixelPattern::spaced_strips) {
    const auto shifts = family.grid == PixelPattern::hexagonal ? hexagonal_shifts : strip_shifts;
    return std::make_unique<ShiftedLayout>(std::move(rows), std::move(columns),
                                           shifts(detector, frame.rows));
  }
  return std::make_unique<StraightLayout>(std::move(rows), std::move(columns));
}

}  // namespace ringsum

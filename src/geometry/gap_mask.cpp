// Which pixels of a named detector see nothing.
#include <algorithm>
#include <functional>

#include "geometry/detector.hpp"
#include "geometry/detector_model.hpp"
#include "geometry/panels.hpp"
#include "geometry/pixel_layout.hpp"
#include "geometry/spline.hpp"

namespace ringsum {
namespace {

// The first row and column of each 256 x 256 chip.
// clang-format off
constexpr Shape jungfrau_8m_chips[] = {
    {1, 607}, {1, 866}, {1, 1124}, {1, 1382}, {69, 1646}, {69, 1905}, {69, 2163}, {69, 2421},
    {259, 607}, {259, 866}, {259, 1124}, {259, 1382}, {328, 1646}, {328, 1905}, {328, 2163},
    {328, 2421}, {550, 607}, {550, 866}, {550, 1124}, {550, 1382}, {597, 69}, {597, 328},
    {619, 1646}, {619, 1905}, {619, 2163}, {619, 2421}, {667, 2698}, {667, 2957}, {809, 607},
    {809, 866}, {809, 1124}, {809, 1382}, {856, 69}, {856, 328}, {878, 1646}, {878, 1905},
    {878, 2163}, {878, 2421}, {926, 2698}, {926, 2957}, {1100, 607}, {1100, 866}, {1100, 1124},
    {1100, 1382}, {1114, 69}, {1114, 328}, {1169, 1646}, {1169, 1905}, {1169, 2163}, {1169, 2421},
    {1185, 2698}, {1185, 2957}, {1359, 607}, {1359, 866}, {1359, 1124}, {1359, 1382}, {1372, 69},
    {1372, 328}, {1428, 1646}, {1428, 1905}, {1428, 2163}, {1428, 2421}, {1442, 2698}, {1442, 2957},
    {1636, 1}, {1636, 259}, {1650, 538}, {1650, 797}, {1650, 1055}, {1650, 1313}, {1706, 2629},
    {1706, 2888}, {1719, 1577}, {1719, 1836}, {1719, 2094}, {1719, 2352}, {1895, 1}, {1895, 259},
    {1909, 538}, {1909, 797}, {1909, 1055}, {1909, 1313}, {1965, 2629}, {1965, 2888}, {1978, 1577},
    {1978, 1836}, {1978, 2094}, {1978, 2352}, {2153, 1}, {2153, 259}, {2200, 538}, {2200, 797},
    {2200, 1055}, {2200, 1313}, {2223, 2629}, {2223, 2888}, {2269, 1577}, {2269, 1836},
    {2269, 2094}, {2269, 2352}, {2411, 1}, {2411, 259}, {2459, 538}, {2459, 797}, {2459, 1055},
    {2459, 1313}, {2481, 2629}, {2481, 2888}, {2528, 1577}, {2528, 1836}, {2528, 2094},
    {2528, 2352}, {2750, 538}, {2750, 797}, {2750, 1055}, {2750, 1313}, {2819, 1577}, {2819, 1836},
    {2819, 2094}, {2819, 2352}, {3009, 538}, {3009, 797}, {3009, 1055}, {3009, 1313}, {3078, 1577},
    {3078, 1836}, {3078, 2094}, {3078, 2352},
};
// clang-format on

// Says whether an unbinned row or column is a gap.
using LineTest = std::function<bool(int64_t)>;

std::vector<uint8_t> binned_lines(int64_t count, int64_t binning, const LineTest& is_gap) {
  std::vector<uint8_t> lines(count);
  for (int64_t line = 0; line < count * binning; ++line) lines[line / binning] |= is_gap(line);
  return lines;
}

Mask whole_lines(const Detector& detector, Shape frame, const LineTest& row_is_gap,
                 const LineTest& column_is_gap) {
  const auto columns = binned_lines(frame.columns, detector.binning.columns, column_is_gap);
  Mask mask{frame, {}};
  mask.values.reserve(frame.pixels());
  for (uint8_t gap : binned_lines(frame.rows, detector.binning.rows, row_is_gap)) {
    if (gap != 0) {
      mask.values.insert(mask.values.end(), frame.columns, 1);
    } else {
      mask.values.insert(mask.values.end(), columns.begin(), columns.end());
    }
  }
  return mask;
}

LineTest between_modules(int64_t module, int64_t gap, int64_t seam_width) {
  const int64_t seam = module / 2 - seam_width / 2;
  return [=](int64_t line) {
    const int64_t within = line % (module + gap);
    return within >= module || (within >= seam && within < seam + seam_width);
  };
}

LineTest module_rims(int64_t module) {
  return [=](int64_t line) { return line % module == 0 || line % module == module - 1; };
}

// The four lines into which the double pixels on each inner chip border were spread.
LineTest jungfrau_chip_borders(int64_t module) {
  return [=](int64_t line) {
    const int64_t within = line % module;
    return within >= 255 && within < module - 2 && (within - 255) % 258 < 4;
  };
}

Mask outside_disc(Shape frame) {
  const Shape centre{frame.rows / 2, frame.columns / 2};
  Mask mask{frame, std::vector<uint8_t>(frame.pixels())};
  for (int64_t pixel_row = 0; pixel_row < frame.rows; ++pixel_row) {
    const double down = pixel_row + 0.5 - centre.rows;
    for (int64_t column = 0; column < frame.columns; ++column) {
      const double across = column + 0.5 - centre.columns;
      mask.values[pixel_row * frame.columns + column] =
          across * across + down * down > centre.rows * centre.rows;
    }
  }
  return mask;
}

// Pixels that the distortion carries out of the spline's valid region.
Mask outside_spline(const Detector& detector, Shape frame) {
  const Spline& spline = *detector.spline;
  const auto layout = make_pixel_layout(detector, frame);
  Mask mask{frame, std::vector<uint8_t>(frame.pixels())};
  DetectorPoints centres;
  for (int64_t pixel_row = 0; pixel_row < frame.rows; ++pixel_row) {
    layout->points(pixel_row, Spot::centre, centres);
    for (int64_t column = 0; column < frame.columns; ++column) {
      const double x = centres.along2[column] / spline.pixel2;
      const double y = centres.along1[column] / spline.pixel1;
      mask.values[pixel_row * frame.columns + column] =
          x < spline.x_min || x > spline.x_max || y < spline.y_min || y > spline.y_max;
    }
  }
  return mask;
}

Mask outside_jungfrau_8m_chips(const Detector& detector, Shape frame) {
  const Shape unbinned = detector.unbinned;
  std::vector<uint8_t> gaps(unbinned.columns);
  Mask mask{frame, std::vector<uint8_t>(frame.pixels())};
  for (int64_t pixel_row = 0; pixel_row < frame.rows * detector.binning.rows; ++pixel_row) {
    std::fill(gaps.begin(), gaps.end(), 1);
    for (const Shape& chip : jungfrau_8m_chips) {
      if (pixel_row < chip.rows || pixel_row >= chip.rows + detector.module.rows) continue;
      const int64_t end = std::min(chip.columns + detector.module.columns, unbinned.columns);
      for (int64_t column = chip.columns; column < end; ++column) gaps[column] = 0;
    }
    uint8_t* binned = &mask.values[pixel_row / detector.binning.rows * frame.columns];
    for (int64_t column = 0; column < frame.columns * detector.binning.columns; ++column) {
      binned[column / detector.binning.columns] |= gaps[column];
    }
  }
  return mask;
}

}  // namespace

Mask gap_mask(const Detector& detector, Shape frame) {
  require_fit(detector, frame);
  if (detector.panels) return detector.panels->mask;
  if (detector.file) return detector.file->mask;
  if (detector.model == nullptr) return {};
  const DetectorFamily& family = detector.model->family;
  const Shape module = detector.module;
  switch (family.gaps) {
    case GapPattern::between_modules:
      return whole_lines(detector, frame, between_modules(module.rows, family.gap.rows, 0),
                         between_modules(module.columns, family.gap.columns, family.seam_columns));
    case GapPattern::module_rims:
      return whole_lines(detector, frame, module_rims(module.rows), module_rims(module.columns));
    case GapPattern::jungfrau_16m:
      return whole_lines(detector, frame, jungfrau_chip_borders(module.rows),
                         jungfrau_chip_borders(module.columns));
    case GapPattern::jungfrau_8m:
      return outside_jungfrau_8m_chips(detector, frame);
    case GapPattern::outside_disc:
      return outside_disc(frame);
    case GapPattern::outside_spline:
      return detector.spline ? outside_spline(detector, frame) : Mask{};
    case GapPattern::none:
      break;
  }
  return {};
}

}  // namespace ringsum

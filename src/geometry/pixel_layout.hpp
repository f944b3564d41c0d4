// Where the pixels lie in the detector's own frame, a pixel row at a time.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "geometry/detector.hpp"

namespace ringsum {

// The corners of pixel (i, j) are A (i, j), B (i+1, j), C (i+1, j+1) and D (i, j+1).
enum class Spot { a, b, c, d, centre };

// Metres from the detector's origin, across the rows (1) and across the columns (2).
struct DetectorPoints {
  std::vector<double> along1;
  std::vector<double> along2;
  std::vector<double> height;  // away from the sample; empty on a flat detector
};

class PixelLayout {
 public:
  virtual ~PixelLayout() = default;

  // Whether neighbours share corners. If so, only A, B and the centre may be asked for, and A and
  // B come with one more point at the end of the row.
  virtual bool contiguous() const = 0;

  // That spot of each pixel in the row, with the detector's orientation applied.
  virtual void points(int64_t y, Spot spot, DetectorPoints& out) = 0;

  // On a detector that is not flat: the pixels' normals, pointing either way. Their lengths are the
  // areas that the solid angle counts, over the nominal one.
  virtual void normals(int64_t /*y*/, DetectorPoints& /*out*/) {}

  // Multiplies by the pixels' areas over the nominal one, where a distortion changes them.
  virtual void scale_by_area(int64_t /*y*/, std::span<float> /*values*/) {}
};

// The detector must outlive the layout.
std::unique_ptr<PixelLayout> make_pixel_layout(const Detector& detector, Shape frame);

}  // namespace ringsum

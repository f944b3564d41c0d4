// Where each pixel lies in two coordinates, and its geometric corrections, a pixel row at a time.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace ringsum {

struct Polarization {
  double factor = 0;
  double offset = 0;  // radians
};

// Which parts of a PixelRow to compute.
struct RowRequest {
  bool centres = false;
  bool corners = false;
  bool second = false;  // that coordinate too, of whichever of the two above is asked for
  bool solid_angle = false;
  std::optional<Polarization> polarization = {};
};

// In the unit's base unit; a periodic one lies in [-pi, pi].
struct RowCoordinate {
  std::vector<double> centres;
  // A, B, C and D. Rounded to float32 because pyFAI's are, which decides its bin edges.
  std::vector<std::array<float, 4>> corners;
};

// One value for each column.
struct PixelRow {
  RowCoordinate first;
  RowCoordinate second;
  std::vector<float> solid_angle;
  std::vector<float> polarization;
  // With the corners, if a coordinate jumps at the missing wedge: 1 where the jump cuts the pixel.
  std::vector<uint8_t> across_wedge;
};

// The corners of the equal parts of one pixel, line by line from corner A.
struct PixelMesh {
  std::vector<double> first;
  std::vector<double> second;
  // If a coordinate jumps at the missing wedge: it does so where qxgi is 0. In 1/nm.
  std::vector<double> qxgi, qygi, qzgi;
};

// Not thread-safe: each thread makes its own, which is cheap.
class PixelCoordinates {
 public:
  virtual ~PixelCoordinates() = default;

  // `y` counts in storage order. Ascending is quickest, as neighbours share corners. The result
  // holds until the next call.
  virtual const PixelRow& locate(int64_t y) = 0;

  // Cuts a pixel of those located last into `steps` x `steps` parts.
  virtual void subdivide(size_t column, int steps, PixelMesh& mesh) = 0;

  // Whether pyFAI takes ABCD to turn the other way round than usual: in orientations 2 and 4.
  virtual bool mirrored() const = 0;
};

using CoordinateFactory = std::function<std::unique_ptr<PixelCoordinates>(const RowRequest&)>;

}  // namespace ringsum

// Where each pixel lies in (radial, azimuth), and its geometric corrections, a row at a time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "geometry/geometry.hpp"
#include "geometry/unit.hpp"

namespace ringsum {

struct Polarization {
  double factor = 0;
  double offset = 0;  // radians
};

// Which parts of a PixelRow to compute.
struct RowRequest {
  bool centres = false;
  bool corners = false;
  bool chi = false;  // of whichever of the two above is asked for
  bool solid_angle = false;
  std::optional<Polarization> polarization;
};

// One value for each column. Radial values are in the unit's base unit, chi in [-pi, pi].
struct PixelRow {
  std::vector<double> radial;
  std::vector<double> chi;
  // Corners A, B, C and D. Rounded to float32 because pyFAI's are, which decides its bin edges.
  std::vector<std::array<float, 4>> corner_radial;
  std::vector<std::array<float, 4>> corner_chi;
  std::vector<float> solid_angle;
  std::vector<float> polarization;
};

// The corners of the equal parts of one pixel, row by row from corner A.
struct PixelMesh {
  std::vector<double> radial;
  std::vector<double> chi;
};

// Not thread-safe: each thread makes its own, which is cheap.
class PixelLocator {
 public:
  // With `flip_rows` the geometry describes the frame upside down. Throws InputError if the frame
  // does not fit the detector, or the unit needs a wavelength that the geometry lacks.
  PixelLocator(const Geometry& geometry, Shape frame, const Unit& unit, bool flip_rows,
               const RowRequest& request);
  ~PixelLocator();

  // `row` counts in storage order. Ascending rows are quickest, as neighbours share corners. The
  // result holds until the next call.
  const PixelRow& locate(int64_t row);

  // Cuts a pixel of the row that was located last into `steps` x `steps` parts.
  void subdivide(size_t column, int steps, PixelMesh& mesh);

  // Whether ABCD turns the other way round than usual: in orientations 2 and 4.
  bool mirrored() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ringsum

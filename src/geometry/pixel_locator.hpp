// The coordinates of pixels, from a geometry.
#pragma once

#include "geometry/geometry.hpp"
#include "geometry/pixel_coordinates.hpp"
#include "geometry/unit.hpp"

namespace ringsum {

struct UnitPair {
  UnitPair(const Unit& first_unit, const Unit& second_unit = chi_radians)
      : first(first_unit), second(second_unit) {}

  Unit first;
  Unit second;
};

class PixelLocator final : public PixelCoordinates {
 public:
  // With `flip_rows` the geometry describes the frame upside down. Throws InputError if the frame
  // does not fit the detector, or a unit needs a wavelength that the geometry lacks.
  PixelLocator(const Geometry& geometry, Shape frame, const UnitPair& units, bool flip_rows,
               const RowRequest& request);
  ~PixelLocator() override;

  const PixelRow& locate(int64_t y) override;
  void subdivide(size_t column, int steps, PixelMesh& mesh) override;
  bool mirrored() const override;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// Makes PixelLocators, from a copy of the geometry. Throws as they do, but at once.
CoordinateFactory pixel_coordinates(const Geometry& geometry, Shape frame, const UnitPair& units,
                                    bool flip_rows);

}  // namespace ringsum

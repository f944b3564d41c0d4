// Points and directions in space.
#pragma once

#include <cmath>

namespace ringsum {

struct Vector3 {
  double x = 0, y = 0, z = 0;

  Vector3 operator+(Vector3 v) const { return {x + v.x, y + v.y, z + v.z}; }
  Vector3 operator-(Vector3 v) const { return {x - v.x, y - v.y, z - v.z}; }
  Vector3 operator*(double k) const { return {k * x, k * y, k * z}; }
  double dot(Vector3 v) const { return x * v.x + y * v.y + z * v.z; }
  Vector3 cross(Vector3 v) const {
    return {y * v.z - z * v.y, z * v.x - x * v.z, x * v.y - y * v.x};
  }
  double length() const { return std::sqrt(dot(*this)); }
};

}  // namespace ringsum

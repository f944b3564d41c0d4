// Row-major two-dimensional arrays.
#pragma once

#include <string>

#include "ringsum/types.hpp"

namespace ringsum {

inline std::string to_string(Shape shape) {
  return std::to_string(shape.rows) + " x " + std::to_string(shape.columns);
}

}  // namespace ringsum

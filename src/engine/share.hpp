// A pixel's part in a row that is the sum of several frames.
#pragma once

namespace ringsum {

struct alignas(8) Share {
  float frames;    // in which the pixel is valid
  float exposure;  // of those, as a fraction of the row's
};

}  // namespace ringsum

// The small value types of the library's interface.
#pragma once

#include <cstdint>
#include <vector>

namespace ringsum {

struct Shape {
  int64_t rows = 0;
  int64_t columns = 0;

  int64_t pixels() const { return rows * columns; }
  bool operator==(const Shape&) const = default;
};

// Row-major.
template <class T>
struct Image {
  Shape shape;
  std::vector<T> values;

  bool empty() const { return values.empty(); }
};

// Non-zero excludes the pixel.
using Mask = Image<uint8_t>;

// All little-endian.
enum class PixelType : uint8_t { uint8, int8, uint16, int16, uint32, int32, float32 };

struct Range {
  double low = 0;
  double high = 0;
};

enum class Split { none, bbox, full };

// `hybrid` reports Poisson errors, but clips outliers by the azimuthal spread.
enum class ErrorModel { none, poisson, azimuthal, hybrid, variance };

// What becomes of pixels that the detector could not count. `flag` leaves them out, and flags a
// frame in which they spoil a ring. `skip` never flags. `keep` takes their stored values as counts.
enum class Overloads { flag, skip, keep };

// Each lets through inputs that look like a slip, and are otherwise refused or flagged.
struct Trust {
  bool order = false;      // files are in the order given
  bool numbering = false;  // a jump in the files' numbers lacks no frame
  bool scans = false;      // sums and map lines may run on from one scan into the next
  bool geometry = false;   // one geometry holds, though the inputs state different ones
  bool mask = false;       // a mask may leave only scattered pixels
  bool pixels = false;     // a limit, scaling or flat field that a file states may be out of reach

  bool operator==(const Trust&) const = default;
};

// The numbers are stored in output files and never change.
enum class FrameStatus : uint8_t {
  integrated = 0,
  missing = 1,
  damaged = 2,
  bad_monitor = 3,
  not_yet_done = 4,
  saturated = 5,  // overloads spoil a ring
  overrun = 6,    // a stream dropped it
  partial = 7,    // it is in its row, but lacks one of the merged detectors
};

}  // namespace ringsum

// All that an output holds apart from the integrated rows. It is known before the first frame.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "geometry/unit.hpp"
#include "output/run_record.hpp"
#include "plan/axes.hpp"

namespace ringsum {

constexpr const char* program_version = RINGSUM_VERSION;

// Of the layout of NeXus outputs and of the record beside text outputs. Additions keep it.
constexpr int64_t output_format_version = 1;

// How frames, counted from 0 among those selected, fall into rows.
struct Grouping {
  int64_t frames = 0;
  int64_t frames_per_row = 1;  // the last row may have fewer

  int64_t rows() const { return frames == 0 ? 0 : (frames - 1) / frames_per_row + 1; }
  int64_t first_frame(int64_t row) const { return std::min(frames, row * frames_per_row); }
  int64_t frames_in(int64_t row) const { return first_frame(row + 1) - first_frame(row); }
};

struct Setting {
  using Value = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>,
                             std::vector<double>, std::vector<std::string>>;
  std::string name;
  Value value;
};

struct Motor {
  std::string name;
  std::string units;
  std::vector<double> values;    // for each frame; may be empty
  std::vector<double> standing;  // for each scan; may be empty
};

// The acquisitions that frames are taken from.
struct Scans {
  std::vector<std::string> names;
  std::vector<int64_t> first_frame;  // among those taken
  std::vector<int64_t> frame_count;
  std::vector<int32_t> of_frame;  // a place in `names`
  std::vector<int64_t> point;     // for each frame, its place in its scan
};

struct MapLayout {
  int64_t slow = 0;
  int64_t fast = 0;
  bool snake = false;  // odd lines run backwards
};

struct Description {
  Axes axes;
  Unit unit;
  bool has_errors = false;
  bool compress_cakes = false;
  Grouping grouping;
  std::optional<MapLayout> map;

  std::string detector;
  std::optional<double> wavelength;  // metres
  bool solid_angle_applied = false;
  bool polarization_applied = false;
  std::string poni;
  std::vector<Setting> settings;
  std::vector<std::string> arguments;  // of `ringsum integrate`, to do it again

  RunRecord record;
  // The fingerprint of the whole input series, whichever frames of it are taken.
  std::vector<std::string> series;
  std::vector<std::string> datasets;
  std::vector<int32_t> source_dataset;  // for each frame, a place in `datasets`
  std::vector<int64_t> number;          // for each frame, in the whole input series
  std::vector<double> row_monitor;      // for each row, the sum over its frames
  std::string monitor_units;
  std::vector<Motor> motors;
  Scans scans;
};

}  // namespace ringsum

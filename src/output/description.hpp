// All that an output holds apart from the integrated rows.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "output/grouping.hpp"
#include "output/map_layout.hpp"
#include "output/parts_layout.hpp"
#include "output/run_record.hpp"
#include "plan/reduction.hpp"

namespace ringsum {

constexpr const char* program_version = RINGSUM_VERSION;

// Of the layout of NeXus outputs and of the record beside text outputs. Additions keep it.
constexpr int64_t output_format_version = 1;
// Of an output with parts alone, whose statuses hold only while those are beside it.
constexpr int64_t format_version_with_parts = 2;

// As files and results spell it.
inline const char* name_of(Axis::Kind kind) {
  constexpr std::array names = {"radial", "azimuthal", "fibre", "sector", "region"};
  return names.at(static_cast<size_t>(kind));
}

// The most that a job can come to.
struct Capacity {
  int64_t frames = 0;
  int64_t rows = 0;
  bool is_promised = true;  // they are what it will come to
};

// The shape of a result, in a file or in memory.
struct ResultLayout {
  std::vector<Reduction> reductions;
  Grouping grouping;  // the job's, so it may be ahead of a sink
  Capacity capacity;
  std::shared_ptr<const MapLayout> map;  // the job's; null without one
  bool skip_flagged = false;
  std::optional<double> wavelength;  // metres

  int64_t row_bins() const { return reductions.back().end_bin(); }
  const Axis& radial() const { return reductions.front().axes.back(); }
};

struct Setting {
  using Value = std::variant<bool, int64_t, double, std::string, std::vector<int64_t>,
                             std::vector<double>, std::vector<std::string>>;
  std::string name;
  Value value;
};

// What a file says of its run. It holds nothing for each frame.
struct Description : ResultLayout {
  bool compress_cakes = false;
  bool is_live = false;  // it says when it is finished
  PartsLayout parts;     // of a new output; one that is resumed keeps its own
  // The frames' numbers in the whole input series.
  int64_t first_number = 0;
  int64_t step = 1;

  std::string detector;
  bool solid_angle_applied = false;
  bool polarization_applied = false;
  std::string poni;
  std::string geometry_source;             // the text of any other kind of geometry file
  std::vector<std::string> further_ponis;  // of the detectors that are merged with the first
  std::vector<Setting> settings;
  std::vector<std::string> arguments;  // of `ringsum integrate`, to do it again

  std::vector<std::string> fingerprint;  // as in RunRecord
  // The fingerprint of the whole input series, whichever frames of it are taken.
  std::vector<std::string> series;
};

// A motor or a counter.
struct Motor {
  std::string name;
  std::string units;
  std::vector<double> values;       // for each frame; may be empty
  std::vector<double> standing;     // for each scan; may be empty
  std::vector<double> row_means{};  // of `values`, only where frames are summed
};

// The acquisitions that frames are taken from.
struct Scans {
  std::vector<std::string> names, titles, start_times, samples;
  std::vector<int64_t> numbers;      // -1 for a scan without one
  std::vector<int64_t> first_frame;  // among those taken
  std::vector<int64_t> frame_count;
};

// Where a further detector's frames are stored. The places are in the lists of the first.
struct DetectorFrames {
  std::vector<int32_t> source_file, source_dataset;
  std::vector<int64_t> source_index;
};

// A place in each of the lists of a result.
struct ListPlaces {
  int64_t frame = 0;
  int64_t row = 0;
  int64_t file = 0;
  int64_t dataset = 0;
  int64_t scan = 0;
};

// Where some consecutive rows come from. Each list holds the entries from `first` to `end` of the
// whole result's. A scan that goes on from earlier rows is given again.
struct RowFacts {
  ListPlaces first, end;
  bool is_last = true;

  InputRecord inputs;
  std::vector<std::string> datasets;
  Scans scans;
  std::vector<Motor> motors;  // the same ones for all of a job's rows
  std::string monitor_units;
  std::vector<DetectorFrames> further_detectors;

  // For each frame.
  std::vector<int32_t> source_dataset;  // a place in the datasets
  std::vector<int64_t> number;          // in the whole input series
  std::vector<int32_t> scan;            // a place in the scans
  std::vector<int64_t> point;           // its place in that scan
  std::vector<double> time;             // in seconds since 1970; empty if the input has none
  std::vector<int64_t> row;             // only where frames are summed

  // For each row.
  std::vector<double> row_monitor;  // the sum over its frames
  // These only where frames are summed.
  std::vector<int64_t> row_first_frame, row_frame_count;
  std::vector<int32_t> row_scan;  // of its first frame, as is the point
  std::vector<int64_t> row_point;
  std::vector<double> row_time;  // the mean
};

// How long a result's lists are once they hold these facts. Rows that are promised count at once.
inline ListPlaces lengths_shown(const ResultLayout& layout, const RowFacts& facts) {
  ListPlaces lengths = facts.end;
  if (layout.capacity.is_promised && !facts.is_last) {
    lengths.frame = layout.capacity.frames;
    lengths.row = layout.capacity.rows;
  }
  return lengths;
}

}  // namespace ringsum

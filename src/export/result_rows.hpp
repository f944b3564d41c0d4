// One reduction of a result, as an export needs it.
#pragma once

#include <cmath>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "ringsum/types.hpp"

namespace ringsum {

// A motor, a counter or the monitor.
struct RowCounter {
  std::string name;
  std::string units{};
  std::vector<double> values{};    // for each row; may be empty
  std::vector<double> standing{};  // for each scan; may be empty
};

struct RowScan {
  std::string name;
  int64_t number = 0;
  std::string title{};
  std::filesystem::path file{};  // that holds it; empty for a series of images
};

struct RowOrigin {
  FrameStatus status = FrameStatus::integrated;
  int64_t frames = 1;  // that it is the sum of; 1 for a mean
  int64_t scan = -1;   // a place in the scans, if known
  int64_t point = 0;
  int64_t file = -1;  // of its first frame: a place in the files, if known
  double time = NAN;  // seconds since 1970
};

// What two results must share for one to be taken from the other.
struct IntensityScale {
  bool monitor = false;
  bool solid_angle = false;
  bool per_steradian = false;
  double normalization = 1;  // may differ, as for a sample's transmission
};

struct RowValues {
  std::vector<float> intensity;
  std::vector<float> errors;  // empty without an error model
};

struct ResultRows {
  std::filesystem::path file;  // empty for a result in memory
  std::string unit;
  std::vector<double> radial;
  // The slower axis of a row, if it has two, under its name in a NeXus output.
  std::string slow_name;
  std::string slow_unit;
  std::string slow_symbol;
  std::vector<double> slow;
  // These only of a result in a file, and only where it has them.
  std::string radial_kind, slow_kind, slow_quantity;
  std::vector<double> radial_edges, slow_edges, sector_ranges;
  bool has_errors = false;
  float empty = NAN;  // the value of a bin with no valid pixel

  std::optional<double> wavelength;  // metres
  bool wavelength_varies = false;    // and is among the counters
  std::optional<double> polarization;
  std::optional<IntensityScale> scale;  // unknown in memory
  std::string poni;
  std::string sample;
  std::string camera;

  std::vector<std::string> inputs;  // as the run was given them
  std::vector<std::string> files;
  std::vector<RowScan> scans;
  std::vector<RowCounter> counters;
  std::vector<RowOrigin> rows;
  std::function<RowValues(int64_t row)> read;  // throws InputError

  std::string label() const { return file.empty() ? "the result" : file.string(); }
  size_t patterns() const { return slow_name.empty() ? 1 : slow.size(); }
  bool has_azimuths() const { return slow_name == "azimuthal_axis" || slow_name == "sector"; }
  // Null if there is none.
  const RowCounter* counter(const std::string& name) const;
  // NaN if it has none there.
  double value(const RowCounter& counter, int64_t row) const;
  std::optional<double> wavelength_of(int64_t row) const;
  // In kelvin, if just one counter can be the sample's.
  std::optional<double> temperature_of(int64_t row) const;
};

// Of a NeXus output of any release. It stays open while `read` lives. Throws InputError.
ResultRows open_result(const std::filesystem::path& file, const std::string& reduction);

}  // namespace ringsum

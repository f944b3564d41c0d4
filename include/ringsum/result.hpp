// What an integration gives: its rows, their axes, and where each came from.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ringsum/frames.hpp"
#include "ringsum/observer.hpp"
#include "ringsum/types.hpp"

namespace ringsum {

// Rows of results. A row is a pattern, or a cake stored azimuth by azimuth.
struct Table {
  float* data = nullptr;
  int64_t rows = 0;
  int64_t bins = 0;
  int64_t stride = bins;          // floats from one row to the next
  std::shared_ptr<void> owner{};  // of `data`, unless that is the caller's
  std::optional<Card> card{};     // if `data` is the caller's, and on a card

  std::span<float> operator[](int64_t row) const {
    return {data + row * stride, static_cast<size_t>(bins)};
  }
};

struct ResultAxis {
  std::string kind;      // "radial", "azimuthal", "fibre", "sector" or "region"
  std::string unit;      // "q_A^-1", "chi_deg"; empty for regions
  std::string quantity;  // "q", for a label
  std::string symbol;    // "1/angstrom"
  std::vector<double> centres;
  std::vector<double> edges;   // none for sectors and regions
  std::vector<Range> sectors;  // degrees
};

struct ResultReduction {
  std::string name;              // empty for the first; "azint1d" for the pattern beside a cake
  std::vector<ResultAxis> axes;  // one or two, the slower first
  Table intensity;
  Table sigma;
};

// One acquisition. What the input does not say is empty, or -1.
struct ResultScan {
  std::string name;
  int64_t number = -1;
  std::string title;
};

// A motor or a counter. NaN stands where there is no value.
struct ResultMotor {
  std::string name;
  std::string units;
  // For each row, the mean over its frames. Empty for a motor that never moves, in a long series.
  std::vector<double> values;
  std::vector<double> standing;  // for each scan, where it stood; empty if it stood in none
};

// Each list has an entry for each row, in the order taken.
struct RowOrigins {
  std::vector<int64_t> first_frame;  // among the frames taken
  std::vector<int64_t> frame_count;
  std::vector<int32_t> scan;   // of its first frame: a place in Result::scans
  std::vector<int64_t> point;  // that frame's place in its scan
  std::vector<double> time;    // mean, in seconds since 1970; empty if the input has none
  // These two are empty with Options::output.
  std::vector<FrameStatus> status;
  std::vector<int32_t> frames_used;
};

struct MapAxis {
  std::string
      name;  // a motor, "scan" or "point"; empty in a map by sizes, whose values count from 0
  std::string units;
  std::vector<double> values;
};

struct MapPlacement {
  MapAxis slow, fast;
  std::vector<int64_t> row;  // at each point, line by line; -1 where there is none
};

// With Options::output the tables, invalid_pixels and overloads are in that file, and empty here.
struct Result {
  // A row that was not integrated is NaN. The rows of a map by sizes are in reading order, `snake`
  // undone. All others are in the order taken.
  Table intensity;
  Table sigma;         // empty without an error model
  Table intensity_1d;  // the pattern beside a cake, with Options::with_1d
  Table sigma_1d;
  std::string unit;
  std::vector<double> radial;     // bin centres, in `unit`
  std::vector<double> azimuthal;  // empty without a cake
  std::string second_unit;
  std::vector<double> second;  // the slower axis, of any kind; empty for patterns
  std::optional<double> wavelength;
  // All of them. The tables above share the memory of the first, and of "azint1d".
  std::vector<ResultReduction> reductions;

  RowOrigins rows;
  std::vector<ResultScan> scans;
  std::vector<ResultMotor> motors;  // sorted by name
  std::optional<MapPlacement> map;

  // For each frame, in the order taken.
  std::vector<FrameStatus> status;
  std::vector<int32_t> invalid_pixels;
  std::vector<int32_t> overloads;
  Summary summary;
};

}  // namespace ringsum

// From stored results to the files that refinement and small-angle programs read.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include "ringsum/error.hpp"
#include "ringsum/observer.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

// Fields are named after the flags of `ringsum export`.
struct ExportOptions {
  std::vector<std::filesystem::path> results;  // NeXus outputs
  std::filesystem::path output;                // a name, which may have fields such as {row}
  std::string format;                          // "nxcansas", or empty for what the extension says
  std::string reduction;                       // a subentry; empty for the first reduction
  std::string unit;  // empty for what the format's readers assume, or else the result's
  FrameSlice rows;
  std::filesystem::path background;                          // a result of one row
  std::variant<double, std::string> background_scale = 1.0;  // or a counter's name
  bool absolute = false;  // the intensities are in 1/cm already; only for NXcanSAS
  bool overwrite = false;
};

struct ExportSummary {
  std::vector<std::filesystem::path> files;  // without index.csv
  int64_t rows_without_values = 0;           // which Observer::warn has been told of
};

// Throws InputError before anything is written, and RunError. Progress is counted in files.
ExportSummary export_results(const ExportOptions& options, const Observer& observer = {});

}  // namespace ringsum

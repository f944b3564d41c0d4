// Everything a user can ask of one run. The command line, Python and C++ all fill this struct.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ringsum/types.hpp"

namespace ringsum {

struct Geometry;

// Frames start, start + step, ... below stop. Negative bounds count from the end, as in Python.
struct FrameSlice {
  int64_t start = 0;
  std::optional<int64_t> stop;
  int64_t step = 1;
};

struct MapShape {
  int64_t slow = 0;
  int64_t fast = 0;
};

// Of cakes in a NeXus file. `automatic` compresses the large ones.
enum class Compression { automatic, none, bitshuffle_lz4 };

// As the flags spell them, in the order of the enumerations.
inline constexpr std::array split_names = {"none", "bbox", "full"};
inline constexpr std::array error_model_names = {"none", "poisson", "azimuthal", "hybrid",
                                                 "variance"};
inline constexpr std::array overloads_names = {"flag", "skip", "keep"};
inline constexpr std::array trust_names = {
    std::pair{"order", &Trust::order}, std::pair{"numbering", &Trust::numbering},
    std::pair{"scans", &Trust::scans}, std::pair{"geometry", &Trust::geometry},
    std::pair{"mask", &Trust::mask},   std::pair{"pixels", &Trust::pixels}};
inline constexpr std::array compression_names = {"auto", "none", "bitshuffle-lz4"};

// Fields are named after their flags. An image is a file or file.h5::/path; empty means none.
struct Options {
  std::vector<std::string> inputs;
  std::optional<std::string> channel;
  FrameSlice frames;
  int64_t sum = 1;
  std::optional<MapShape> map;
  bool snake = false;
  Trust trust;

  // `poni` wins over `geometry`. With neither, the input's own geometry is used.
  std::filesystem::path poni;
  std::shared_ptr<const Geometry> geometry;
  bool flip_rows = false;

  // Empty for what the output's readers assume: 2th_deg in .xy and .xye, q_A^-1 in .dat, and
  // otherwise q_nm^-1.
  std::string unit;
  int64_t bins = 1000;
  int64_t azimuthal_bins = 0;  // 0 for a 1D pattern
  bool with_1d = false;
  Split split = Split::full;
  std::optional<Range> radial_range;   // in `unit`
  std::optional<Range> azimuth_range;  // degrees
  bool centre_sectors = false;  // turns a whole cake so that a sector is centred on 0 degrees

  std::vector<std::string> masks;  // joined
  bool flip_mask = false;          // `masks` alone are upside down
  bool invert_mask = false;        // `masks` mark the pixels to keep
  bool use_file_mask = true;
  bool detector_gaps = true;       // masks the gaps between the detector's modules
  std::vector<std::string> darks;  // averaged
  std::vector<std::string> flats;  // averaged
  std::string absorption;
  bool solid_angle = true;
  std::optional<double> polarization;
  double polarization_offset = 0;  // degrees
  std::optional<double> dummy;
  double dummy_tolerance = 0;
  Overloads overloads = Overloads::flag;
  std::string monitor;                 // a counter, a dataset or file.h5::/path
  std::vector<double> monitor_values;  // in place of `monitor`: one for each frame of the input
  double normalization = 1;

  ErrorModel errors = ErrorModel::none;
  std::string variance;  // an image; implies ErrorModel::variance
  std::optional<double> sigma_clip;
  int clip_iterations = 5;
  std::optional<Range> percentile;
  float empty = std::numeric_limits<float>::quiet_NaN();
  bool like_pyfai = false;  // pyFAI's errors, clipping, dummies and weights, faults included

  // An image that is here, under the name that a field above gives, is not sought in a file.
  std::map<std::string, std::shared_ptr<const Mask>> masks_in_memory;
  std::map<std::string, std::shared_ptr<const Image<float>>> images_in_memory;

  // None of what follows changes what is computed.
  std::filesystem::path config;  // the file that other fields were read from, if any
  std::filesystem::path output;
  std::filesystem::path report;
  Compression compression = Compression::automatic;
  bool overwrite = false;
  bool resume = false;
  std::vector<std::string> devices;  // "cpu", "cuda:0"; empty or "auto" takes what helps
  int threads = 0;                   // 0 for the cores allowed
  std::string kernel;                // of the CPU; empty for the best
};

}  // namespace ringsum

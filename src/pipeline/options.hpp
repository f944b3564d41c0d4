// Everything a user can ask of one run. The command line and --config both fill this struct.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "geometry/geometry.hpp"
#include "plan/recipe.hpp"

namespace ringsum {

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
inline constexpr std::array compression_names = {"auto", "none", "bitshuffle-lz4"};

// Fields are named after their flags. An image is a file or file.h5::/path; empty means none.
struct Options {
  std::vector<std::string> inputs;
  std::optional<std::string> channel;
  FrameSlice frames;
  int64_t sum = 1;
  std::optional<MapShape> map;
  bool snake = false;

  // `poni` wins over `geometry`. With neither, the input's own geometry is used.
  std::filesystem::path poni;
  std::optional<Geometry> geometry;
  bool flip_rows = false;

  std::string unit = "q_nm^-1";
  int64_t bins = 1000;
  int64_t azimuthal_bins = 0;  // 0 for a 1D pattern
  bool with_1d = false;
  Split split = Split::full;
  std::optional<Range> radial_range;   // in `unit`
  std::optional<Range> azimuth_range;  // degrees
  bool centre_sectors = false;  // turns a whole cake so that a sector is centred on 0 degrees

  std::vector<std::string> masks;  // joined
  bool use_file_mask = true;
  std::vector<std::string> darks;  // averaged
  std::vector<std::string> flats;  // averaged
  std::string absorption;
  bool solid_angle = true;
  std::optional<double> polarization;
  double polarization_offset = 0;  // degrees
  std::optional<double> dummy;
  double dummy_tolerance = 0;
  std::string monitor;  // as Source::monitor takes it
  double normalization = 1;

  ErrorModel errors = ErrorModel::none;
  std::string variance;  // an image; implies ErrorModel::variance
  std::optional<double> sigma_clip;
  int clip_iterations = 5;
  std::optional<Range> percentile;
  float empty = std::numeric_limits<float>::quiet_NaN();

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

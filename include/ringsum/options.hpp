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
#include <variant>
#include <vector>

#include "ringsum/types.hpp"

namespace ringsum {

struct Frames;
struct Geometry;
struct Options;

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

// Motors or counters, or "scan" and "point".
struct MapAxes {
  std::string slow;
  std::string fast;
};

// The consecutive frames that make one row.
struct FrameGroup {
  enum class Kind { frames, scan, all, step };

  Kind kind = Kind::frames;
  int64_t frames = 1;  // for Kind::frames
  std::string name{};  // for Kind::step: frames with equal floor(name / step)
  double step = 0;
};

// Not given; one number for all frames; a counter, dataset or file that has one for each; or the
// numbers themselves, one for each frame of the input.
using PerFrame = std::variant<std::monostate, double, std::string, std::vector<double>>;

// One radial bin.
struct Roi {
  std::string name;
  Range range;
};

// With the bins, mask and statistics of a pyFAI JSON.
struct FurtherReduction {
  std::string name;
  std::filesystem::path config;
};

struct Fit2dNumbers {
  double distance = 0;  // mm, along the beam
  double centre_x = 0;  // pixels
  double centre_y = 0;
  double tilt = 0;  // degrees
  double tilt_plane = 0;
};

struct MergedDetector {
  std::string input{};
  std::filesystem::path geometry{};  // a PONI file, or a pyFAI JSON for the corrections too
  // In place of `geometry`: an Integrator's for that detector. Its inputs serve if none is here.
  std::shared_ptr<const Options> options{};
  std::shared_ptr<const Frames> frames{};  // in place of `input`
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
  bool recursive = false;
  std::string camera;
  std::string scans;  // "2-40,45"; empty for all
  std::optional<std::string> channel;
  FrameSlice frames;
  int64_t sum = 1;
  std::optional<FrameGroup> sum_by;  // in place of `sum`
  std::optional<FrameGroup> merge;
  std::vector<MergedDetector> merge_with;
  bool skip_flagged = false;
  std::optional<MapShape> map;
  std::optional<MapAxes> map_by;  // in place of `map`
  bool snake = false;
  Trust trust;

  // `poni` or `fit2d` wins over `geometry`. With none, the input's own geometry is used.
  std::filesystem::path poni;
  std::shared_ptr<const Geometry> geometry;
  bool flip_rows = false;
  std::optional<Fit2dNumbers> fit2d;
  std::string detector;                    // a model, for `fit2d`
  std::optional<double> pixel_size;        // metres, for `fit2d`
  PerFrame wavelength;                     // metres, in place of the geometry's
  std::map<std::string, PerFrame> motors;  // of a goniometer
  PerFrame incident_angle;                 // degrees
  PerFrame tilt_angle;
  int sample_orientation = 1;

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
  std::string second_unit;
  int64_t second_bins = 0;
  std::optional<Range> second_range;  // in `second_unit`; with no bins, the band of a 1D cut
  bool log_bins = false;
  std::string bin_edges;                // a file
  std::vector<double> bin_edge_values;  // in place of `bin_edges`

  std::vector<Range> sectors;  // degrees
  std::string regions;         // an image of labels
  std::vector<Roi> rois;
  std::vector<FurtherReduction> also;

  std::vector<std::string> masks;  // joined
  bool flip_mask = false;          // `masks` alone are upside down
  bool invert_mask = false;        // `masks` mark the pixels to keep
  bool use_file_mask = true;
  bool detector_gaps = true;       // masks the gaps between the detector's modules
  std::vector<std::string> darks;  // averaged
  std::vector<std::string> flats;  // averaged
  std::string absorption;
  bool solid_angle = true;
  bool per_steradian = false;
  std::optional<double> polarization;
  double polarization_offset = 0;  // degrees
  std::optional<double> dummy;
  double dummy_tolerance = 0;
  std::optional<Range> valid_range;
  Overloads overloads = Overloads::flag;
  std::string monitor;                  // a counter, a dataset or a file
  std::vector<double> monitor_values;   // in place of `monitor`: one for each frame of the input
  std::vector<PerFrame> more_monitors;  // all multiply
  std::optional<Range> monitor_range;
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
  int parts = 1;
  bool overwrite = false;
  bool resume = false;
  bool update = false;
  bool dry_run = false;
  std::vector<std::string> devices;  // "cpu", "cuda:0"; empty or "auto" takes what helps
  int threads = 0;                   // 0 for the cores allowed
  std::string kernel;                // of the CPU; empty for the best
};

}  // namespace ringsum

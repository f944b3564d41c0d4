#include "run/describe.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <numeric>
#include <sstream>
#include <unordered_map>

#include "common/reference.hpp"
#include "geometry/detector_file.hpp"
#include "geometry/spline.hpp"
#include "geometry_files/poni.hpp"
#include "options/record.hpp"
#include "output/sink.hpp"
#include "source/files/inputs.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

// Below this, being readable without a plugin is worth more than the space.
constexpr int64_t compress_from_bytes = int64_t{256} << 20;

template <class T>
std::string checksum_line(const char* name, const T& values) {
  if (values.empty()) return fmt::format("{}: none", name);
  const auto* bytes = reinterpret_cast<const Bytef*>(values.data());
  return fmt::format("{}: CRC-32 {:08x}", name,
                     crc32_z(0, bytes, values.size() * sizeof values[0]));
}

// Distinct texts, numbered as they first come.
class Numbering {
 public:
  explicit Numbering(std::vector<std::string>& texts) : texts_(texts) {}

  int32_t place_of(const std::string& text) {
    const auto [entry, is_new] = places_.try_emplace(text, static_cast<int32_t>(texts_.size()));
    if (is_new) texts_.push_back(text);
    return entry->second;
  }

 private:
  std::vector<std::string>& texts_;
  std::unordered_map<std::string, int32_t> places_;
};

void stamp_files(RunRecord& record) {
  for (const std::string& file : record.files) {
    struct stat status = {};
    const bool exists = stat(file.c_str(), &status) == 0;
    record.file_bytes.push_back(exists ? status.st_size : -1);
    record.file_times.push_back(status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
  }
}

// After a linked folder, ".." does not undo the step before it.
fs::path tidied(const fs::path& file) {
  if (std::ranges::find(file, "..") == file.end()) return file.lexically_normal();
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(file.parent_path(), error);
  return error ? file : folder / file.filename();
}

void describe_frames(const Job& job, Description& description) {
  RunRecord& record = description.record;
  Numbering files(record.files);
  Numbering datasets(description.datasets);
  const fs::path folder = fs::current_path();
  const auto place_of = [&](const fs::path& file) { return files.place_of(tidied(folder / file)); };
  for (const fs::path& file : job.source->files()) place_of(file);
  std::vector<std::pair<int32_t, int32_t>> places;
  for (const SourcePart& part : job.source->parts()) {
    places.emplace_back(place_of(part.file), datasets.place_of(part.dataset));
  }
  stamp_files(record);

  for (int64_t frame = 0; frame < job.grouping.frames; ++frame) {
    const FrameOrigin origin = job.source->origin(job.number(frame));
    description.number.push_back(job.number(frame));
    record.source_file.push_back(places[origin.part].first);
    description.source_dataset.push_back(places[origin.part].second);
    record.source_index.push_back(origin.index);
  }
}

void describe_scans(const Job& job, Description& description) {
  const FrameSelection taken = {job.first_number, job.step, job.grouping.frames};
  const std::vector<ScanSpan> spans = job.source->scan_spans();
  Scans& scans = description.scans;
  scans.of_frame.assign(taken.count, -1);
  scans.point.assign(taken.count, -1);
  std::vector<size_t> spans_taken;
  for (size_t at = 0; at < spans.size(); ++at) {
    const int64_t first = taken.before(spans[at].first_frame);
    const int64_t end = taken.before(spans[at].first_frame + spans[at].frames);
    if (first == end) continue;
    for (int64_t frame = first; frame < end; ++frame) {
      scans.of_frame[frame] = static_cast<int32_t>(spans_taken.size());
      scans.point[frame] = job.number(frame) - spans[at].first_frame;
    }
    spans_taken.push_back(at);
    scans.names.push_back(spans[at].name);
    scans.first_frame.push_back(first);
    scans.frame_count.push_back(end - first);
  }
  description.record.fingerprint.push_back(fmt::format("scans: {}", spans_taken.size()));

  for (FrameValues& found : job.source->motors_and_counters()) {
    Motor motor = {std::move(found.name), std::move(found.units), {}, {}};
    if (!found.values.empty()) motor.values = job.select(found.values);
    if (!found.standing.empty()) {
      for (const size_t at : spans_taken) motor.standing.push_back(found.standing.at(at));
    }
    description.motors.push_back(std::move(motor));
  }
}

void describe_monitor(const Job& job, Description& description) {
  const std::vector<double>& values = job.monitor.values;
  if (values.empty()) return;
  description.record.monitor = values;
  description.monitor_units = job.monitor.units;
  for (int64_t row = 0; row < job.grouping.rows(); ++row) {
    description.row_monitor.push_back(
        std::accumulate(values.begin() + job.grouping.first_frame(row),
                        values.begin() + job.grouping.first_frame(row + 1), 0.0));
  }
}

bool compresses(Compression compression, const Description& description) {
  const int64_t row_bytes = description.axes.cake_bins() * int64_t{sizeof(float)};
  if (row_bytes == 0 || compression == Compression::none) return false;
  return compression == Compression::bitshuffle_lz4 ||
         description.grouping.rows() > compress_from_bytes / row_bytes;
}

void extend_fingerprint(const Recipe& recipe, Description& description) {
  std::vector<std::string>& lines = description.record.fingerprint;
  lines.push_back(fmt::format("version: {}", program_version));
  lines.push_back(fmt::format("frames: {}", description.grouping.frames));
  lines.push_back(fmt::format("compression: {}", description.compress_cakes ? "on" : "off"));
  std::istringstream poni(description.poni);
  for (std::string line; std::getline(poni, line);) lines.push_back(line);
  lines.push_back(checksum_line("mask", recipe.corrections.mask.values));
  lines.push_back(checksum_line("dark", recipe.corrections.dark.values));
  lines.push_back(checksum_line("flat", recipe.corrections.flat.values));
  lines.push_back(checksum_line("absorption", recipe.corrections.absorption.values));
  lines.push_back(checksum_line("variance", recipe.corrections.variance.values));
  if (recipe.dummy) {
    lines.push_back(fmt::format("dummy: {} {}", recipe.dummy->value, recipe.dummy->tolerance));
  }
  const Detector& detector = recipe.geometry.detector;
  if (detector.file) {
    lines.push_back(checksum_line("detector's mask", detector.file->mask.values));
    lines.push_back(checksum_line("detector's corners", detector.file->corners));
  }
  if (detector.spline) {
    lines.push_back(checksum_line("spline along x", detector.spline->along_x.coefficients));
    lines.push_back(checksum_line("spline along y", detector.spline->along_y.coefficients));
  }
  lines.push_back(checksum_line("radial bins", description.axes.radial.edges));
  lines.push_back(checksum_line("azimuthal bins", description.axes.azimuthal.edges));
}

// Two scans of one file may differ in nothing else.
void fingerprint_datasets(const Options& options, RunRecord& record) {
  for (const std::string& input : options.inputs) {
    const std::string path = split_input(plain_reference(input)).path;
    if (!path.empty()) record.fingerprint.push_back("dataset: " + path);
  }
}

// Rows of other frames can stay beside this run's if this is equal, and the input files are.
std::vector<std::string> series_fingerprint(const Options& options, const Job& job,
                                            std::vector<std::string> lines) {
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("--frames: ") || line.starts_with("frames: ");
  });
  if (options.sum > 1) lines.push_back(fmt::format("step: {}", job.step));
  const bool monitor_is_apart = plain_reference(options.monitor).find("::") != std::string::npos;
  lines.push_back(checksum_line("monitor", monitor_is_apart
                                               ? job.source->monitor(options.monitor).values
                                               : options.monitor_values));
  return lines;
}

}  // namespace

Description describe(const Options& options, const Job& job, const Plan& plan) {
  const Recipe& recipe = plan.recipe;
  Description description{};
  description.axes = plan.axes;
  description.unit = recipe.binning.unit;
  description.has_errors = recipe.statistics.errors != ErrorModel::none;
  description.grouping = job.grouping;
  description.compress_cakes = compresses(options.compression, description);
  if (options.map) description.map = {options.map->slow, options.map->fast, options.snake};

  description.detector = recipe.geometry.detector.name;
  description.wavelength = recipe.geometry.wavelength;
  description.solid_angle_applied = recipe.corrections.solid_angle;
  description.polarization_applied = recipe.corrections.polarization.has_value();
  description.poni = format_poni(recipe.geometry);

  RecordedOptions recorded = record_options(options);
  description.settings = std::move(recorded.settings);
  description.arguments = std::move(recorded.arguments);
  description.record.fingerprint = std::move(recorded.fingerprint);
  extend_fingerprint(recipe, description);
  fingerprint_datasets(options, description.record);
  if (output_format(options.output) != OutputFormat::nexus) {
    description.series = series_fingerprint(options, job, description.record.fingerprint);
  }
  describe_frames(job, description);
  describe_scans(job, description);
  describe_monitor(job, description);
  return description;
}

}  // namespace ringsum

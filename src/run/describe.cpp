#include "run/describe.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <sstream>
#include <unordered_map>

#include "common/input_name.hpp"
#include "geometry/detector_file.hpp"
#include "geometry/spline.hpp"
#include "geometry_files/poni.hpp"
#include "options/record.hpp"
#include "output/sink.hpp"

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

// Numbers distinct names as they first come, and adds those that are new to `fresh`.
int32_t place_of(const std::string& name, std::unordered_map<std::string, int32_t>& places,
                 std::vector<std::string>& fresh) {
  const auto [entry, is_new] = places.try_emplace(name, static_cast<int32_t>(places.size()));
  if (is_new) fresh.push_back(name);
  return entry->second;
}

void stamp_files(InputRecord& record) {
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

void add_row_facts(const Job& job, RowFacts& facts) {
  const Grouping& grouping = job.grouping;
  facts.monitor_units = job.monitor_units();
  for (int64_t row = facts.first.row; row < facts.end.row; ++row) {
    const int64_t first = grouping.first_frame(row), count = grouping.frames_in(row);
    if (grouping.sums_frames()) {
      facts.row_first_frame.push_back(first);
      facts.row_frame_count.push_back(count);
      facts.row.insert(facts.row.end(), count, row);
    }
    if (!job.has_monitor()) continue;
    std::vector<double>& monitor = facts.inputs.monitor;
    for (int64_t frame = first; frame < first + count; ++frame) {
      monitor.push_back(job.monitor(frame));
    }
    facts.row_monitor.push_back(std::accumulate(monitor.end() - count, monitor.end(), 0.0));
  }
}

bool compresses(Compression compression, const ResultLayout& layout) {
  int64_t row_bytes = 0;
  for (const Reduction& reduction : layout.reductions) {
    if (reduction.axes.size() > 1) row_bytes += reduction.bins() * int64_t{sizeof(float)};
  }
  if (row_bytes == 0 || compression == Compression::none) return false;
  return compression == Compression::bitshuffle_lz4 ||
         layout.capacity.rows > compress_from_bytes / row_bytes;
}

void extend_fingerprint(const Recipe& recipe, Description& description) {
  std::vector<std::string>& lines = description.fingerprint;
  const Capacity& capacity = description.capacity;
  lines.push_back(fmt::format("version: {}", program_version));
  lines.push_back(
      fmt::format("frames: {}{}", capacity.is_promised ? "" : "up to ", capacity.frames));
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
  const std::vector<Axis>& axes = description.reductions.front().axes;
  lines.push_back(checksum_line("radial bins", axes.back().edges));
  lines.push_back(
      checksum_line("azimuthal bins", axes.size() > 1 ? axes[0].edges : std::vector<double>()));
}

int64_t scans_taken(const Job& job) {
  const FrameSelection taken = {job.first_number, job.step, job.capacity().frames};
  return std::ranges::count_if(job.source->scan_spans(), [&](const ScanSpan& scan) {
    return taken.before(scan.first_frame) < taken.before(scan.first_frame + scan.frames);
  });
}

// Two scans of one file may differ in nothing else.
void fingerprint_datasets(const Options& options, std::vector<std::string>& lines) {
  for (const std::string& input : options.inputs) {
    const std::string path = parse_input_name(input).selector();
    if (!path.empty()) lines.push_back("dataset: " + path);
  }
}

// Rows of other frames can stay beside this run's if this is equal, and the input files are.
std::vector<std::string> series_fingerprint(const Options& options, const Job& job,
                                            std::vector<std::string> lines) {
  std::erase_if(lines, [](const std::string& line) {
    return line.starts_with("--frames: ") || line.starts_with("frames: ");
  });
  if (options.sum > 1) lines.push_back(fmt::format("step: {}", job.step));
  const bool monitor_is_apart = names_a_file(options.monitor);
  lines.push_back(checksum_line("monitor", monitor_is_apart
                                               ? job.source->monitor(options.monitor).values
                                               : options.monitor_values));
  return lines;
}

}  // namespace

ResultLayout describe_layout(const Options& options, const Job& job, const Recipe& recipe,
                             const Plan& plan) {
  ResultLayout layout = {
      plan.reductions, job.grouping, job.capacity(), {}, recipe.geometry.wavelength};
  if (options.map) layout.map = {options.map->slow, options.map->fast, options.snake};
  return layout;
}

Description describe(const Options& options, const Job& job, const Recipe& recipe,
                     const Plan& plan) {
  Description description;
  static_cast<ResultLayout&>(description) = describe_layout(options, job, recipe, plan);
  description.compress_cakes = compresses(options.compression, description);
  description.first_number = job.first_number;
  description.step = job.step;

  description.detector = recipe.geometry.detector.name;
  description.solid_angle_applied = recipe.corrections.solid_angle;
  description.polarization_applied = recipe.corrections.polarization.has_value();
  description.poni = format_poni(recipe.geometry);

  RecordedOptions recorded = record_options(options);
  description.settings = std::move(recorded.settings);
  description.arguments = std::move(recorded.arguments);
  description.fingerprint = std::move(recorded.fingerprint);
  extend_fingerprint(recipe, description);
  fingerprint_datasets(options, description.fingerprint);
  if (output_format(options.output) != OutputFormat::nexus) {
    description.series = series_fingerprint(options, job, description.fingerprint);
  }
  if (job.capacity().is_promised) {
    description.fingerprint.push_back(fmt::format("scans: {}", scans_taken(job)));
  }
  return description;
}

RowFacts RowDescriber::next(const Job& job) {
  RowFacts facts;
  facts.first = end_;
  facts.is_last = job.is_final();
  end_.row = job.grouping.rows();
  end_.frame = job.grouping.frames();
  const FrameSelection taken = job.selection({facts.first.row, end_.row - facts.first.row});
  FrameFacts frames = job.source->facts(taken);
  facts.number.resize(taken.count);
  for (int64_t at = 0; at < taken.count; ++at) facts.number[at] = taken.number(at);
  add_origins(job, frames, facts);
  const std::vector<int32_t> scans = add_scans(job, frames, facts);
  add_motors(frames, scans, facts);
  facts.end = end_;
  add_row_facts(job, facts);
  return facts;
}

void RowDescriber::add_origins(const Job& job, const FrameFacts& frames, RowFacts& facts) {
  InputRecord& inputs = facts.inputs;
  const fs::path folder = fs::current_path();
  const auto place_of_file = [&](const fs::path& file) {
    return place_of(tidied(folder / file), files_, inputs.files);
  };
  const std::vector<fs::path> files = job.source->files();
  for (; source_files_ < files.size(); ++source_files_) place_of_file(files[source_files_]);
  for (const SourcePart& part : std::span(job.source->parts()).subspan(parts_.size())) {
    parts_.emplace_back(place_of_file(part.file),
                        place_of(part.dataset, datasets_, facts.datasets));
  }
  stamp_files(inputs);
  end_.file = std::ssize(files_);
  end_.dataset = std::ssize(datasets_);

  for (const FrameOrigin& origin : frames.origins) {
    inputs.source_file.push_back(parts_[origin.part].first);
    facts.source_dataset.push_back(parts_[origin.part].second);
    inputs.source_index.push_back(origin.index);
  }
}

// Returns the places of the scans that it adds, among the source's.
std::vector<int32_t> RowDescriber::add_scans(const Job& job, FrameFacts& frames, RowFacts& facts) {
  const std::vector<ScanSpan> spans = job.source->scan_spans();
  const FrameSelection taken = job.selection();
  std::vector<int32_t> places;
  if (!frames.scans.empty() && frames.scans[0] == last_scan_) facts.first.scan = --end_.scan;
  for (const int32_t place : frames.scans) {
    if (places.empty() || place != places.back()) {
      const ScanSpan& span = spans[place];
      const int64_t first = taken.before(span.first_frame);
      facts.scans.names.push_back(span.name);
      facts.scans.first_frame.push_back(first);
      facts.scans.frame_count.push_back(taken.before(span.first_frame + span.frames) - first);
      places.push_back(last_scan_ = place);
      ++end_.scan;
    }
    facts.scan.push_back(static_cast<int32_t>(end_.scan - 1));
  }
  facts.point = std::move(frames.points);
  return places;
}

// The first rows decide which motors have lists. Later ones get NaN where they have no value.
void RowDescriber::add_motors(FrameFacts& frames, const std::vector<int32_t>& scans,
                              RowFacts& facts) {
  if (facts.first.row == 0) {
    for (const FrameValues& found : frames.values) {
      motors_.push_back({found.name, found.units, !found.values.empty(), !found.standing.empty()});
    }
  }
  for (const KnownMotor& known : motors_) {
    Motor motor = {known.name, known.units, {}, {}};
    const auto found = std::ranges::lower_bound(frames.values, known.name, {}, &FrameValues::name);
    if (found != frames.values.end() && found->name == known.name) {
      motor.values = std::move(found->values);
      for (size_t at = 0; at < scans.size() && !found->standing.empty(); ++at) {
        motor.standing.push_back(found->standing.at(scans[at]));
      }
    }
    motor.values.resize(known.has_values ? facts.number.size() : 0, NAN);
    motor.standing.resize(known.stands ? scans.size() : 0, NAN);
    facts.motors.push_back(std::move(motor));
  }
}

}  // namespace ringsum

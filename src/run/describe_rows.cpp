#include "run/describe.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <span>

#include "run/job_geometries.hpp"

#include "source/scan_feed.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

// Numbers distinct names as they first come, and adds those that are new to `fresh`.
int32_t place_of(const std::string& name, std::unordered_map<std::string, int32_t>& places,
                 std::vector<std::string>& fresh) {
  const auto [entry, is_new] = places.try_emplace(name, static_cast<int32_t>(places.size()));
  if (is_new) fresh.push_back(name);
  return entry->second;
}

// A file that holds other scans too changes whenever one is added, so it gets no size or time.
void stamp_file(const std::string& file, bool is_shared, InputRecord& record) {
  struct stat status = {};
  const bool is_absent = !is_shared && stat(file.c_str(), &status) != 0;
  record.file_bytes.push_back(is_absent ? -1 : status.st_size);
  record.file_times.push_back(status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
}

// After a linked folder, ".." does not undo the step before it.
fs::path tidied(const fs::path& file) {
  if (std::ranges::find(file, "..") == file.end()) return file.lexically_normal();
  std::error_code error;
  const fs::path folder = fs::weakly_canonical(file.parent_path(), error);
  return error ? file : folder / file.filename();
}

void add_monitor(const Job& job, RowFacts& facts) {
  facts.monitor_units = job.monitor_units();
  std::vector<double>& monitor = facts.inputs.monitor;
  for (int64_t row = facts.first.row; row < facts.end.row; ++row) {
    const int64_t first = job.grouping.first_frame(row), count = job.grouping.frames_in(row);
    for (int64_t frame = first; frame < first + count; ++frame) {
      monitor.push_back(job.monitor(frame));
    }
    facts.row_monitor.push_back(std::accumulate(monitor.end() - count, monitor.end(), 0.0));
  }
}

// What the geometry took keeps the name, so an input's motor that says otherwise gives way.
void add_geometry_values(const JobGeometries& geometries, std::vector<Motor>& motors) {
  const auto is_equal = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b));
  };
  for (const Motor& used : geometries.values) {
    const auto own = std::ranges::find(motors, used.name, &Motor::name);
    if (own != motors.end() && std::ranges::equal(own->values, used.values, is_equal)) {
      own->units = used.units;
      continue;
    }
    if (own != motors.end()) own->name += "_in_input";
    motors.push_back(used);
  }
  std::ranges::sort(motors, {}, &Motor::name);
}

void add_summed_rows(const Grouping& grouping, RowFacts& facts) {
  for (int64_t row = facts.first.row; row < facts.end.row; ++row) {
    const int64_t first = grouping.first_frame(row), count = grouping.frames_in(row);
    facts.row_first_frame.push_back(first);
    facts.row_frame_count.push_back(count);
    facts.row_scan.push_back(facts.scan[first - facts.first.frame]);
    facts.row_point.push_back(facts.point[first - facts.first.frame]);
    facts.row.insert(facts.row.end(), count, row);
  }
  const RowRange rows = {facts.first.row, facts.end.row - facts.first.row};
  facts.row_time = means_of_rows(facts.time, grouping, rows);
  for (Motor& motor : facts.motors) motor.row_means = means_of_rows(motor.values, grouping, rows);
}

}  // namespace

RowFacts RowDescriber::next(const Job& job) {
  RowFacts facts;
  facts.first = end_;
  facts.is_last = job.is_final();
  end_.row = job.grouping.rows();
  end_.frame = job.grouping.frames();
  const RowRange rows = {facts.first.row, end_.row - facts.first.row};
  const FrameSelection taken = job.selection(rows);
  facts.number.resize(taken.count);
  for (int64_t at = 0; at < taken.count; ++at) facts.number[at] = taken.number(at);

  std::span<const FurtherDetector> merged;
  if (job.geometries) merged = job.geometries->further;
  parts_.resize(1 + merged.size());
  DetectorFrames stored = add_origins(*job.source, taken, parts_[0], facts);
  facts.inputs.source_file = std::move(stored.source_file);
  facts.inputs.source_index = std::move(stored.source_index);
  facts.source_dataset = std::move(stored.source_dataset);
  for (size_t at = 0; at < merged.size(); ++at) {
    facts.further_detectors.push_back(
        add_origins(*merged[at].source, taken, parts_[1 + at], facts));
  }

  FrameFacts frames = job.source->facts(taken);
  const std::vector<int32_t> scans = add_scans(job, frames, facts);
  add_motors(frames, scans, facts);
  if (job.geometries) add_geometry_values(*job.geometries, facts.motors);
  if (rows.first == 0) has_times_ = !frames.times.empty();
  facts.time = std::move(frames.times);
  facts.time.resize(has_times_ ? taken.count : 0, NAN);
  facts.end = end_;
  if (job.has_monitor()) add_monitor(job, facts);
  if (job.grouping.sums_frames()) add_summed_rows(job.grouping, facts);
  return facts;
}

// Adds the files and datasets that are new to the facts.
DetectorFrames RowDescriber::add_origins(const Source& source, const FrameSelection& taken,
                                         KnownParts& known, RowFacts& facts) {
  InputRecord& inputs = facts.inputs;
  const fs::path folder = fs::current_path();
  const std::vector<fs::path> files = source.files(), shared_list = source.shared_files();
  const std::set<fs::path> shared(shared_list.begin(), shared_list.end());
  const auto place_of_file = [&](const fs::path& file) {
    const fs::path name = is_stream_address(file) ? file : tidied(folder / file);
    const int32_t place = place_of(name, files_, inputs.files);
    if (inputs.files.size() > inputs.file_bytes.size()) {
      stamp_file(inputs.files.back(), shared.contains(file), inputs);
    }
    return place;
  };
  for (; known.files < files.size(); ++known.files) place_of_file(files[known.files]);
  for (const SourcePart& part : std::span(source.parts()).subspan(known.places.size())) {
    known.places.emplace_back(place_of_file(part.file),
                              place_of(part.dataset, datasets_, facts.datasets));
  }
  end_.file = std::ssize(files_);
  end_.dataset = std::ssize(datasets_);

  DetectorFrames stored;
  for (int64_t at = 0; at < taken.count; ++at) {
    const FrameOrigin origin = source.origin(taken.number(at));
    stored.source_file.push_back(known.places[origin.part].first);
    stored.source_dataset.push_back(known.places[origin.part].second);
    stored.source_index.push_back(origin.index);
  }
  return stored;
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
      facts.scans.numbers.push_back(span.number);
      facts.scans.titles.push_back(span.title);
      facts.scans.start_times.push_back(span.start_time);
      facts.scans.samples.push_back(span.sample);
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

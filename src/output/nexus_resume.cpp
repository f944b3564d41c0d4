#include "output/nexus_resume.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>

#include "output/nexus_columns.hpp"
#include "output/nexus_layout.hpp"
#include "output/nexus_parts.hpp"
#include "ringsum/error.hpp"

namespace ringsum::nexus {
namespace {

RunRecord read_record(const Survey& survey, size_t most) {
  RunRecord record;
  record.fingerprint = survey.texts(fingerprint_path);
  record.files = survey.texts(files_path);
  record.file_bytes = survey.numbers<int64_t>(file_bytes_path, H5T_NATIVE_INT64, most);
  record.file_times = survey.numbers<int64_t>(file_times_path, H5T_NATIVE_INT64, most);
  record.source_file = survey.numbers<int32_t>(source_file_path, H5T_NATIVE_INT32, most);
  record.source_index = survey.numbers<int64_t>(source_index_path, H5T_NATIVE_INT64, most);
  if (survey.has(monitor_path)) {
    record.monitor = survey.numbers<double>(monitor_path, H5T_NATIVE_DOUBLE, most);
  }
  return record;
}

// Makes the lists of a run that was growing as long as this run's, taking what it lacks from those.
// A kill may have left some of them longer than others.
void catch_up(RunRecord& before, EarlierRun& earlier, const RowFacts& first) {
  const size_t frames = std::min<size_t>(earlier.statuses.size(), first.end.frame);
  const auto cut = [](auto& list, size_t size) { list.resize(std::min(size, list.size())); };
  cut(before.file_bytes, before.files.size());
  cut(before.file_times, before.files.size());
  cut(before.source_file, frames);
  cut(before.source_index, frames);
  cut(before.monitor, frames);
  before.append(first.inputs, before.files.size(), frames);
  earlier.statuses.resize(first.end.frame, FrameStatus::not_yet_done);
  earlier.overloads.resize(first.end.frame);
  earlier.stored.resize(first.end.row);
}

}  // namespace

int64_t counters_checksum(const RowFacts& facts) {
  if (!facts.is_last || facts.first.row > 0) return 0;
  uLong checksum = 0;
  const auto add = [&](const auto& values) {
    const Bytes bytes = bytes_of(values);
    if (bytes.empty()) return;  // a null pointer would start it afresh
    checksum = crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  for (const Motor& motor : facts.motors) {
    add(motor.name);
    add(motor.values);
    add(motor.standing);
  }
  const Scans& scans = facts.scans;
  for (const auto* texts : {&facts.datasets, &scans.start_times, &scans.titles, &scans.samples}) {
    for (const std::string& text : *texts) add(text);
  }
  add(facts.source_dataset);
  add(facts.inputs.monitor);
  add(facts.time);
  return static_cast<int64_t>(checksum) + 1;
}

std::vector<FoundPart> drop_lost_rows(EarlierRun& earlier, const std::filesystem::path& output,
                                      const ResultLayout& layout) {
  if (earlier.parts.count() == 0) return {};
  const Rows rows = {0, std::ssize(earlier.stored), {}, {}, earlier.statuses, {}, {}};
  std::vector<int32_t> before(rows.count);
  for (int64_t row = 0; row < std::ssize(before); ++row) {
    const auto frames = rows.statuses_of(row, layout.grouping);
    before[row] = completeness_of(frames_used(frames, layout.skip_flagged), frames);
  }
  std::vector<int32_t> after = before;
  std::vector<FoundPart> found(earlier.parts.count());
  for (int64_t part = 0; part < std::ssize(found); ++part) {
    found[part] = drop_rows_lost_by(output, earlier.parts, part, 0, after);
  }
  for (size_t row = 0; row < after.size(); ++row) {
    if (after[row] != before[row]) earlier.stored[row] = 0;
  }
  return found;
}

std::vector<FoundPart> find_parts_to_resume(EarlierRun& earlier,
                                            const std::filesystem::path& output,
                                            const Description& description,
                                            std::vector<std::string>& warnings) {
  const int64_t asked = description.parts.count(), count = earlier.parts.count();
  if (asked > 0 && asked != count) {
    warnings.push_back(fmt::format("{} stays as it was begun, in {}", output.string(),
                                   count > 0 ? fmt::format("{} parts", count) : "one file"));
  }
  std::vector<FoundPart> found = drop_lost_rows(earlier, output, description);
  for (const FoundPart& part : found) {
    if (const std::string obstacle = why_not_mendable(part); !obstacle.empty()) {
      throw InputError(fmt::format("cannot resume {}: {}", output.string(), obstacle));
    }
    if (part.rows_lost == 0) continue;
    warnings.push_back(fmt::format("the part {} {}, so {} of its rows are made again",
                                   part.file.string(), part.fault, part.rows_lost));
  }
  return found;
}

EarlierRun read_earlier_run(const Survey& survey, uint64_t file_bytes,
                            const Description& description, const RowFacts& first) {
  const size_t most = file_bytes;
  EarlierRun earlier;
  earlier.parts = survey.parts();
  if (survey.numbers<int64_t>(format_version_path, H5T_NATIVE_INT64, 1) !=
      std::vector{earlier.parts.count() > 0 ? format_version_with_parts : output_format_version}) {
    earlier.difference = "it is in another version of the output format";
    return earlier;
  }
  RunRecord& before = earlier.record = read_record(survey, most);
  earlier.statuses = survey.numbers<FrameStatus>(status_path, H5T_NATIVE_UINT8, most);
  // Outputs that lack the next two differ in their fingerprint, which is the better reason to give.
  if (survey.has(stored_path) && survey.has(overloads_path)) {
    earlier.overloads = survey.numbers<int32_t>(overloads_path, H5T_NATIVE_INT32, most);
    earlier.stored = survey.numbers<uint8_t>(stored_path, H5T_NATIVE_UINT8, most);
  }
  std::vector<int64_t> then;
  if (survey.has(counters_path)) then = survey.numbers<int64_t>(counters_path, H5T_NATIVE_INT64, 1);
  earlier.can_grow = then == std::vector<int64_t>{0};
  if (before.fingerprint == description.fingerprint && (earlier.can_grow || !first.is_last)) {
    const size_t arrived = std::min<size_t>(first.end.frame, earlier.statuses.size());
    if (!std::all_of(earlier.statuses.begin() + arrived, earlier.statuses.end(),
                     [](FrameStatus status) { return status == FrameStatus::not_yet_done; })) {
      earlier.difference = "it has frames that the input does not have yet";
      return earlier;
    }
    catch_up(before, earlier, first);
  }
  earlier.difference =
      run_difference(before, {first.inputs, description.fingerprint}, earlier.statuses);
  if (!earlier.difference.empty()) return earlier;
  if (earlier.overloads.size() != earlier.statuses.size() ||
      std::ssize(earlier.stored) != first.end.row) {
    reject_foreign_layout();
  }
  for (size_t file = 0; file < before.files.size(); ++file) {
    if (before.file_bytes[file] == first.inputs.file_bytes[file] &&
        before.file_times[file] == first.inputs.file_times[file]) {
      continue;
    }
    earlier.mended_file = before.files[file];  // and its counters have come with it
    return earlier;
  }
  const int64_t now = counters_checksum(first);
  if (then != std::vector{now} && !earlier.can_grow && now != 0) {
    earlier.difference = "the motors or counters of its inputs have changed";
  }
  return earlier;
}

}  // namespace ringsum::nexus

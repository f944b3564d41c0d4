#include "output/nexus_resume.hpp"

#include <algorithm>

#include "output/nexus_columns.hpp"
#include "output/nexus_layout.hpp"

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

EarlierRun check_earlier_run(const Survey& survey, const File& file, const Description& description,
                             const RowFacts& first) {
  const size_t most = file.size();
  RunRecord before = read_record(survey, most);
  EarlierRun earlier;
  earlier.statuses = survey.numbers<FrameStatus>(status_path, H5T_NATIVE_UINT8, most);
  // Outputs that lack the next two differ in their fingerprint, which is the better reason to give.
  if (survey.has(stored_path) && survey.has(overloads_path)) {
    earlier.overloads = survey.numbers<int32_t>(overloads_path, H5T_NATIVE_INT32, most);
    earlier.stored = survey.numbers<uint8_t>(stored_path, H5T_NATIVE_UINT8, most);
  }
  earlier.can_grow =
      survey.stored_bytes(files_path) > before.files.size() * ColumnStore::text_bytes;
  if (before.fingerprint == description.fingerprint && (earlier.can_grow || !first.is_last)) {
    const size_t arrived = std::min<size_t>(first.end.frame, earlier.statuses.size());
    if (!std::all_of(earlier.statuses.begin() + arrived, earlier.statuses.end(),
                     [](FrameStatus status) { return status == FrameStatus::not_yet_done; })) {
      refuse_to_resume(file.path(), "it has frames that the input does not have yet");
    }
    catch_up(before, earlier, first);
  }
  check_same_run(before, {first.inputs, description.fingerprint}, earlier.statuses, file.path());
  if (earlier.overloads.size() != earlier.statuses.size() ||
      std::ssize(earlier.stored) != first.end.row) {
    reject_foreign_layout();
  }
  return earlier;
}

}  // namespace ringsum::nexus

#include "output/output_state.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <tuple>

#include "output/nexus_columns.hpp"
#include "output/nexus_resume.hpp"
#include "output/text_record.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using StateKind = OutputState::Kind;

OutputState lacking_rows(int64_t done, int64_t rows) {
  if (done == rows) return {StateKind::complete, "", 0, rows};
  return {StateKind::incomplete, fmt::format("{} of its {} rows are done", done, rows)};
}

// The places of the files that an output has results of. Without statuses, any that was there.
std::set<size_t> files_with_results(const InputRecord& record,
                                    std::span<const FrameStatus> statuses) {
  const size_t files =
      std::min({record.files.size(), record.file_bytes.size(), record.file_times.size()});
  std::set<size_t> places;
  for (size_t frame = 0; frame < record.source_file.size(); ++frame) {
    const auto file = static_cast<size_t>(record.source_file[frame]);
    if (file >= files) continue;
    if (frame < statuses.size() ? is_in_row(statuses[frame])
                                : statuses.empty() && record.file_bytes[file] > 0) {
      places.insert(file);
    }
  }
  return places;
}

// An output is only stale if this run makes its results anew. They may be all that is left of raw
// data that were archived, or belong to another sample whose name came out equal.
OutputState stale_unless_lost(std::string difference, const InputRecord& before,
                              std::span<const FrameStatus> statuses, const InputRecord& now) {
  // Moving a file keeps these.
  const auto marks = [](const InputRecord& record, size_t file) {
    return std::tuple(fs::path(record.files[file]).filename().string(), record.file_bytes[file],
                      record.file_times[file]);
  };
  std::set<std::string> paths;
  std::set<decltype(marks(now, 0))> present;
  for (size_t file = 0; file < now.files.size(); ++file) {
    if (now.file_bytes[file] < 0) continue;
    paths.insert(now.files[file]);
    present.insert(marks(now, file));
  }
  const auto refusal = [&](size_t file, const char* why) {
    return OutputState{StateKind::foreign,
                       fmt::format("it holds results of {}, {}; choose another name, or delete "
                                   "the output to have it made anew",
                                   before.files[file], why)};
  };
  const std::set<size_t> used = files_with_results(before, statuses);
  bool shares_a_file = used.empty();
  for (const size_t file : used) {
    std::error_code ignored;
    if (paths.contains(before.files[file]) || present.contains(marks(before, file))) {
      shares_a_file = true;
    } else if (!fs::exists(before.files[file], ignored)) {
      return refusal(file, "which is gone");
    }
  }
  if (!shares_a_file) return refusal(*used.begin(), "and of none of this job's inputs");
  return {StateKind::stale, std::move(difference)};
}

// A live run has no checksum of them, and does not wait long for those that it does not need.
bool has_all_counters(const nexus::Survey& survey, const Description& description,
                      const RowFacts& facts, uint64_t bytes) {
  const auto is_same = [](double a, double b) {
    return a == b || (std::isnan(a) && std::isnan(b));
  };
  return std::ranges::all_of(
      nexus::input_columns(description, facts), [&](const nexus::Column& column) {
        const auto* values = std::get_if<std::span<const double>>(&column.values);
        if (values == nullptr || !column.path.starts_with(nexus::frame_motors_path)) return true;
        return survey.has(column.path) &&
               std::ranges::equal(
                   survey.numbers<double>(column.path.c_str(), H5T_NATIVE_DOUBLE, bytes), *values,
                   is_same);
      });
}

OutputState state_of_parts(const fs::path& path, nexus::EarlierRun& earlier,
                           const Description& description) {
  OutputState state = {StateKind::complete};
  for (const nexus::FoundPart& found : nexus::drop_lost_rows(earlier, path, description)) {
    if (found.fault.empty()) continue;
    std::string obstacle = nexus::why_not_mendable(found);
    if (!obstacle.empty()) return {StateKind::foreign, std::move(obstacle)};
    state = {StateKind::incomplete,
             fmt::format("its part {} {}", found.file.string(), found.fault)};
  }
  return state;
}

OutputState compare_nexus(const fs::path& path, const nexus::Survey& survey, uint64_t bytes,
                          const Description& description, const RowFacts& facts) try {
  nexus::EarlierRun earlier = nexus::read_earlier_run(survey, bytes, description, facts);
  if (!earlier.difference.empty()) {
    return stale_unless_lost(earlier.difference, earlier.record, earlier.statuses, facts.inputs);
  }
  OutputState of_parts = state_of_parts(path, earlier, description);
  if (of_parts.kind != StateKind::complete) return of_parts;
  if (!earlier.mended_file.empty()) {
    return {StateKind::incomplete,
            fmt::format("the input {} has come, or been mended", earlier.mended_file)};
  }
  const Rows rows = {0, facts.end.row, {}, {}, earlier.statuses, {}, {}};
  int64_t done = 0, rows_ok = 0;
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto frames = rows.statuses_of(row, description.grouping);
    const bool has_values = row_status(frames, description.skip_flagged) == FrameStatus::integrated;
    rows_ok += has_values ? 1 : 0;
    done += std::ranges::count(frames, FrameStatus::not_yet_done) == 0 &&
            (!has_values || earlier.stored[row] == 1);
  }
  if (!facts.is_last) return {StateKind::incomplete, "its frames are still arriving"};
  OutputState state = lacking_rows(done, rows.count);
  if (state.kind == StateKind::complete && earlier.can_grow &&
      !has_all_counters(survey, description, facts, bytes)) {
    return {StateKind::stale, "motors or counters have come or changed since its frames"};
  }
  for (int64_t frame = 0; frame < facts.end.frame; ++frame) {
    if (earlier.statuses[frame] == FrameStatus::missing) state.missing_frames.push_back(frame);
  }
  state.rows_ok = rows_ok;
  state.frames_failed =
      facts.end.frame - std::ranges::count(earlier.statuses, FrameStatus::integrated);
  return state;
} catch (const hdf5::Error& error) {
  return {StateKind::stale, error.what()};
} catch (const RunError& error) {
  return {StateKind::stale, error.what()};
}

OutputState inspect_nexus(const fs::path& path, const Description& description,
                          const RowFacts& facts) try {
  std::error_code error;
  if (!fs::exists(path, error)) return {};
  const uint64_t bytes = fs::file_size(path, error);
  if (error) return {StateKind::foreign, "it is not a plain file"};
  if (bytes == 0) return {StateKind::stale, "it is empty"};
  const nexus::Survey survey(path);
  if (!survey.is_result()) return {StateKind::foreign, "it is not an output of ringsum"};
  OutputState state = compare_nexus(path, survey, bytes, description, facts);
  if (state.kind != StateKind::stale) return state;
  const std::string addition = survey.first_addition();
  if (addition.empty()) return state;
  return {StateKind::foreign,
          fmt::format("{}, but it holds {}, which ringsum did not write", state.reason, addition)};
} catch (const hdf5::Error&) {
  return {StateKind::foreign, "it is not an output of ringsum, or too damaged to tell"};
}

// The record has no statuses, so a row with a flagged frame always counts as still to do.
OutputState inspect_text(const fs::path& path, const Description& description,
                         const RowFacts& facts) try {
  const std::optional<TextRecord> before = read_text_record(path);
  if (!before) {
    for (const fs::path& file : output_files(path, description, facts)) {
      if (!fs::exists(file)) continue;
      return {StateKind::foreign, "no record says that ringsum wrote " + file.string()};
    }
    return {};
  }
  TextRecord now = new_text_record(description);
  const std::vector<std::string> suffixes = add_to_record(path, description, facts, now);
  const Grouping& grouping = description.grouping;
  std::vector<FrameStatus> statuses(facts.end.frame, FrameStatus::missing);
  int64_t done = 0;
  for (int64_t row = 0; row < facts.end.row; ++row) {
    const std::string& suffix = suffixes[row];
    if (!before->stored.contains(suffix) || before->partial.contains(suffix) ||
        !fs::exists(row_file(path, suffix)))
      continue;
    std::fill_n(&statuses[grouping.first_frame(row)], grouping.frames_in(row),
                FrameStatus::integrated);
    ++done;
  }
  std::string difference = run_difference(before->run, now.run, statuses);
  if (difference.empty()) return lacking_rows(done, facts.end.row);
  // The files of other images stay.
  if (names_rows_by_image(path)) return {StateKind::stale, std::move(difference)};
  return stale_unless_lost(std::move(difference), before->run, {}, now.run);
} catch (const InputError& error) {
  return {StateKind::foreign, error.what()};
}

}  // namespace

OutputState inspect_output(const fs::path& path, const Description& description,
                           const RowFacts& facts) {
  return output_format(path) == OutputFormat::nexus ? inspect_nexus(path, description, facts)
                                                    : inspect_text(path, description, facts);
}

}  // namespace ringsum

#include "output/output_state.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/error.hpp"
#include "output/nexus_resume.hpp"
#include "output/text_record.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using StateKind = OutputState::Kind;

OutputState lacking_rows(int64_t done, int64_t rows) {
  if (done == rows) return {StateKind::complete, "", 0, rows};
  return {StateKind::incomplete, fmt::format("{} of its {} rows are done", done, rows)};
}

OutputState compare_nexus(const nexus::Survey& survey, uint64_t bytes,
                          const Description& description, const RowFacts& facts) try {
  const nexus::EarlierRun earlier = nexus::read_earlier_run(survey, bytes, description, facts);
  if (!earlier.difference.empty()) return {StateKind::stale, earlier.difference};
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
  OutputState state = compare_nexus(survey, bytes, description, facts);
  if (state.kind != StateKind::stale) return state;
  const std::string addition = survey.first_addition();
  if (addition.empty()) return state;
  return {StateKind::foreign,
          fmt::format("{}, but it holds {}, which ringsum did not write", state.reason, addition)};
} catch (const hdf5::Error&) {
  return {StateKind::foreign, "it is not an output of ringsum, or too damaged to tell"};
}

// A row that failed has no file, so it always counts as still to do.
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
    if (!before->stored.contains(suffix) || !fs::exists(row_file(path, suffix))) continue;
    std::fill_n(&statuses[grouping.first_frame(row)], grouping.frames_in(row),
                FrameStatus::integrated);
    ++done;
  }
  std::string difference = run_difference(before->run, now.run, statuses);
  if (!difference.empty()) return {StateKind::stale, std::move(difference)};
  return lacking_rows(done, facts.end.row);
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

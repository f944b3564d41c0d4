#include "output/run_record.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// Each of these returns the first difference, or nothing.

std::string first_difference(const std::vector<std::string>& before,
                             const std::vector<std::string>& now) {
  const auto [old_line, new_line] = std::ranges::mismatch(before, now);
  if (old_line == before.end() && new_line == now.end()) return {};
  return fmt::format("it was made with {} where this run has {}",
                     old_line == before.end() ? "nothing" : fmt::format("'{}'", *old_line),
                     new_line == now.end() ? "nothing" : fmt::format("'{}'", *new_line));
}

std::string size_difference(const RunRecord& before, const RunRecord& now, size_t frames) {
  const bool same = before.file_bytes.size() == now.files.size() &&
                    before.file_times.size() == now.files.size() &&
                    before.source_file.size() == frames && now.source_file.size() == frames &&
                    before.source_index.size() == frames &&
                    before.monitor.size() == now.monitor.size();
  return same ? "" : "its record of the inputs is damaged";
}

std::string file_difference(const RunRecord& before, const RunRecord& now,
                            std::span<const FrameStatus> statuses) {
  std::vector<bool> gave_result(now.files.size());
  std::vector<bool> gave_failure(now.files.size());
  for (size_t frame = 0; frame < statuses.size(); ++frame) {
    const int32_t file = now.source_file[frame];
    if (statuses[frame] == FrameStatus::integrated) {
      gave_result[file] = true;
    } else if (statuses[frame] != FrameStatus::not_yet_done) {
      gave_failure[file] = true;
    }
  }
  for (size_t file = 0; file < now.files.size(); ++file) {
    const bool same = before.file_bytes[file] == now.file_bytes[file] &&
                      before.file_times[file] == now.file_times[file];
    const bool mended = before.file_bytes[file] < 0 || (gave_failure[file] && !gave_result[file]);
    if (!same && !mended) return fmt::format("the input {} has changed", now.files[file]);
  }
  return {};
}

std::string frame_difference(const RunRecord& before, const RunRecord& now,
                             std::span<const FrameStatus> statuses) {
  for (size_t frame = 0; frame < statuses.size(); ++frame) {
    if (statuses[frame] != FrameStatus::integrated) continue;
    if (before.source_file[frame] != now.source_file[frame] ||
        before.source_index[frame] != now.source_index[frame]) {
      return fmt::format("frame {} now comes from another place in the inputs", frame);
    }
    if (!now.monitor.empty() && before.monitor[frame] != now.monitor[frame]) {
      return fmt::format("the monitor of frame {} has changed", frame);
    }
  }
  return {};
}

}  // namespace

void InputRecord::append(const InputRecord& more, size_t file, size_t frame) {
  const auto add = [](auto& list, const auto& values, size_t from) {
    list.insert(list.end(), values.begin() + std::min(from, values.size()), values.end());
  };
  add(files, more.files, file);
  add(file_bytes, more.file_bytes, file);
  add(file_times, more.file_times, file);
  add(source_file, more.source_file, frame);
  add(source_index, more.source_index, frame);
  add(monitor, more.monitor, frame);
}

std::string run_difference(const RunRecord& before, const RunRecord& now,
                           std::span<const FrameStatus> statuses) {
  std::string found = first_difference(before.files, now.files);
  if (found.empty()) found = first_difference(before.fingerprint, now.fingerprint);
  if (found.empty()) found = size_difference(before, now, statuses.size());
  if (found.empty()) found = file_difference(before, now, statuses);
  return found.empty() ? frame_difference(before, now, statuses) : found;
}

void check_same_run(const RunRecord& before, const RunRecord& now,
                    std::span<const FrameStatus> statuses, const std::filesystem::path& output) {
  const std::string difference = run_difference(before, now, statuses);
  if (!difference.empty()) refuse_to_resume(output, difference);
}

void refuse_to_resume(const std::filesystem::path& output, const std::string& reason) {
  throw InputError(
      fmt::format("cannot resume {}: {}; --overwrite starts again", output.string(), reason));
}

}  // namespace ringsum

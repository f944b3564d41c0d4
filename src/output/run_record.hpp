// What an output remembers of its run, so that --resume can tell whether it is the same one.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "ringsum/types.hpp"

namespace ringsum {

struct InputRecord {
  // For each input file.
  std::vector<std::string> files;
  std::vector<int64_t> file_bytes;  // -1 if it is absent
  std::vector<int64_t> file_times;  // of the last change, in nanoseconds since 1970

  // For each frame.
  std::vector<int32_t> source_file;  // a place in `files`
  std::vector<int64_t> source_index;
  std::vector<double> monitor;  // empty without one

  // Adds the entries of `more` from this file and this frame on.
  void append(const InputRecord& more, size_t file = 0, size_t frame = 0);
};

struct RunRecord : InputRecord {
  // Lines of "name: value" for all that decides the numbers, apart from the frames.
  std::vector<std::string> fingerprint;
};

// Empty if the frames that `statuses` calls integrated would come out the same now, and otherwise
// the first difference. A file that gave no frame but failures may have changed.
std::string run_difference(const RunRecord& before, const RunRecord& now,
                           std::span<const FrameStatus> statuses);
// Throws InputError if there is one.
void check_same_run(const RunRecord& before, const RunRecord& now,
                    std::span<const FrameStatus> statuses, const std::filesystem::path& output);

// Throws InputError.
[[noreturn]] void refuse_to_resume(const std::filesystem::path& output, const std::string& reason);

}  // namespace ringsum

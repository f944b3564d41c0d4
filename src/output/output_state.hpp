// What an output that may exist is to a run, for --update. Nothing is written or locked.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "output/sink.hpp"

namespace ringsum {

struct OutputState {
  enum class Kind {
    absent,
    foreign,     // not ringsum's, or holding what this run cannot make again
    complete,    // this run would change nothing
    incomplete,  // it is this run's, and has rows to do
    stale,       // of other settings or inputs, or damaged
  };

  Kind kind = Kind::absent;
  std::string reason{};                   // a clause, for all but the absent and the complete
  int64_t frames_failed = 0;              // in a complete one
  int64_t rows_ok = 0;                    // likewise
  std::vector<int64_t> missing_frames{};  // of those that failed
};

// It reads the record of the run and the statuses, and no row.
OutputState inspect_output(const std::filesystem::path& path, const Description& description,
                           const RowFacts& facts);

}  // namespace ringsum

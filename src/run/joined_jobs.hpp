// Runs short jobs as one, so that they share batches. Four frames cost the CPU two thirds of what
// 16 do, so scans of 20 frames would otherwise take 1.6 times as long, before any set-up.
#pragma once

#include <span>
#include <vector>

#include "run/runner.hpp"

namespace ringsum {

struct JobPart {
  const OpenJob* open = nullptr;
  std::vector<bool> rows_done;  // for each of its rows
  // Called by many threads at once. An exception ends this part alone.
  std::function<void(const Rows&)> write;
  std::vector<bool> wanted_chunks{};  // as Sink's
  Summary summary{};                  // set by run_joined
};

// Whether both can be parts of one run.
bool can_join(const OpenJob& one, const OpenJob& other);

// The jobs have the same options, but for their inputs and outputs. Returns the devices' work.
Summary run_joined(Runner& runner, std::span<JobPart> parts, const Observer& observer);

}  // namespace ringsum

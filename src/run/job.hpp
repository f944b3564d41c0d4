// Which frames of a source a run takes, and what each is divided by.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "output/description.hpp"  // Grouping
#include "ringsum/options.hpp"
#include "source/source.hpp"

namespace ringsum {

// A "frame" counts from 0 among those taken; a "number" counts in the source.
struct Job {
  const Source* source = nullptr;
  int64_t first_number = 0;
  int64_t step = 1;
  Grouping grouping;
  double normalization = 1;
  FrameValues monitor;  // for each frame taken; no values without one

  int64_t number(int64_t frame) const { return first_number + frame * step; }
  FrameSelection selection() const { return {first_number, step, grouping.frames}; }
  // As Batch::exposures has it; nothing if the frame's monitor is of no use.
  std::optional<double> exposure(int64_t frame) const;
  // Those of the frames taken, from values for the whole source.
  std::vector<double> select(const std::vector<double>& values) const;
};

// Throws InputError. `source` outlives the job.
Job make_job(const Options& options, const Source& source, const Notify& notify);

}  // namespace ringsum

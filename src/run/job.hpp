// Which frames of a source a run takes, how they fall into rows, and what each is divided by.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "output/description.hpp"
#include "ringsum/options.hpp"
#include "schedule/row_queue.hpp"  // RowRange
#include "source/source.hpp"

namespace ringsum {

// A "frame" counts from 0 among those taken; a "number" counts in the source. One thread may extend
// the job while workers ask about the rows that they have been given.
class Job {
 public:
  // Has no row yet. `frames` outlives it. Throws InputError.
  Job(const Options& options, const Source& frames);
  // Finished, and unchecked: the source's first frames, with no monitor.
  Job(const Source& frames, Grouping rows);

  // Takes what has arrived, and returns the new whole rows, if any. Throws InputError if they do
  // not fit the options.
  RowRange extend(Arrived arrived, const Notify& notify);
  // What to wait beyond.
  int64_t arrived() const { return arrived_; }
  // No more rows will come.
  bool is_final() const { return is_final_; }
  const Capacity& capacity() const { return capacity_; }

  int64_t number(int64_t frame) const { return first_number + frame * step; }
  FrameSelection selection() const { return {first_number, step, grouping.frames()}; }
  FrameSelection selection(RowRange rows) const;

  bool has_monitor() const { return monitor_ != nullptr; }
  double monitor(int64_t frame) const { return monitor_[frame]; }
  const std::string& monitor_units() const { return monitor_units_; }
  // As Batch::exposures has it; nothing if the frame's monitor is of no use.
  std::optional<double> exposure(int64_t frame) const;

  // Only the job changes these.
  const Source* source;
  int64_t first_number = 0;
  int64_t step = 1;
  Grouping grouping;

 private:
  void read_monitor(RowRange rows, const Notify& notify);
  void announce_end(Arrived arrived, const Notify& notify) const;

  Options options_;
  Capacity capacity_;
  int64_t arrived_ = 0;
  bool is_final_ = false;
  std::unique_ptr<double[]> monitor_;  // for the most frames, so that it never moves
  std::string monitor_units_;
};

// Waits until the job has a row, so a finished source gives a final job. Throws InputError, and
// RunError if it is stopped first.
Job make_job(const Options& options, const Source& source, const Notify& notify,
             const std::stop_token& stop = {});

}  // namespace ringsum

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

struct JobGeometries;

// For a source that is still growing.
struct Waiting {
  int64_t most_frames = int64_t{1} << 20;  // to lay an output out for, if no count is promised
  std::stop_token stop{};                  // ends the waiting; what has arrived is still done
};

// A "frame" counts from 0 among those taken; a "number" counts in the source. One thread may extend
// the job while workers ask about the rows that they have been given.
class Job {
 public:
  // Has no row yet. `frames` outlives it. Throws InputError.
  Job(const Options& options, const Source& frames, int64_t most_unpromised);
  // Finished, and unchecked: the source's first frames, with no monitor.
  Job(const Source& frames, Grouping rows);
  // Finished jobs of equal options, end to end. `frames` holds the frames that they take.
  Job(const Source& frames, std::span<const Job* const> jobs);

  // Takes what has arrived, and returns the new whole rows, if any. Throws InputError if they do
  // not fit the options.
  RowRange extend(Arrived arrived, const Notify& notify);
  // What to wait beyond.
  int64_t arrived() const { return arrived_; }
  // No more rows will come. While a thread extends the job, only that one may ask.
  bool is_final() const { return is_final_; }
  const Options& options() const { return options_; }
  const Capacity& capacity() const { return capacity_; }

  int64_t number(int64_t frame) const { return first_number + frame * step; }
  FrameSelection selection() const { return {first_number, step, grouping.frames()}; }
  FrameSelection selection(RowRange rows) const;

  bool has_monitor() const { return monitor_ != nullptr; }
  // The product, if there are several.
  double monitor(int64_t frame) const { return monitor_[frame]; }
  const std::string& monitor_units() const { return monitor_units_; }
  // As Batch::exposures has it; nothing if the frame's monitor is of no use.
  std::optional<double> exposure(int64_t frame) const;
  // Why it is not.
  std::string monitor_fault(int64_t frame) const;

  // Null without one.
  const std::shared_ptr<const MapLayout>& map() const { return map_; }

  // Only the job changes these.
  const Source* source;
  int64_t first_number = 0;
  int64_t step = 1;
  Grouping grouping;

  // The set-up of a job with several geometries sets these.
  std::shared_ptr<const JobGeometries> geometries;
  std::vector<bool> lacks_geometry;  // for each frame; empty if none does

 private:
  void release_passed_over(int64_t end) const;
  void add_rows(int64_t frames);
  void place_rows(const Notify& notify);
  void read_monitor(RowRange rows, const Notify& notify);
  void announce_end(Arrived arrived, const Notify& notify) const;

  Options options_;
  FrameGroup group_;
  Capacity capacity_;
  // Uneven rows: how many frames have been looked at, and what those of the open row share.
  int64_t frames_grouped_ = 0;
  double open_row_ = 0;
  std::shared_ptr<const MapLayout> map_;
  int64_t arrived_ = 0;
  bool is_final_ = false;
  std::unique_ptr<double[]> monitor_;  // for the most frames, so that it never moves
  std::string monitor_units_;
};

// For the selected frames. Throws InputError.
FrameValues values_for(const PerFrame& given, const Source& source, const FrameSelection& frames);

// `values` are for the frames of these rows, or empty. A mean leaves out what is not finite.
std::vector<double> means_of_rows(const std::vector<double>& values, const Grouping& grouping,
                                  RowRange rows);

// Waits until the job has a row, so a finished source gives a final job. Throws InputError, and
// RunError if it is stopped first.
Job make_job(const Options& options, const Source& source, const Notify& notify,
             const Waiting& waiting = {});

}  // namespace ringsum

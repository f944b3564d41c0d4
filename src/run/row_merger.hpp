// Adds the sums of each row's frames, from all detectors, and divides.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "engine/engine.hpp"
#include "output/sink.hpp"
#include "plan/plan.hpp"
#include "run/job.hpp"
#include "run/sum_tree.hpp"

namespace ringsum {

// A row has a term for each frame of each detector. Thread-safe.
class RowMerger {
 public:
  using Write = std::function<void(const Rows&)>;

  // `sources` has one for each detector. The job and the plan outlive it.
  RowMerger(const Options& options, const Job& job, std::vector<const Source*> sources,
            const Plan& plan, Write write);

  // Takes the frame at `at` of a batch in which each frame is a row. `leaf` is its fixed place
  // among its row's terms. The row is written when its last term comes.
  void add(size_t detector, const Rows& batch, std::span<const BinSums> sums, int64_t at,
           int64_t leaf);

 private:
  // What became of one frame, over the detectors so far.
  struct Outcome {
    int32_t detectors_used = 0;
    int32_t invalid_pixels = 0;
    int32_t overloads = 0;
    // Of the first detector that failed.
    FrameStatus status = FrameStatus::integrated;
    size_t detector = 0;
    std::string cause;
  };

  struct OpenRow {
    OpenRow(int64_t frame_count, int64_t detectors)
        : frames(frame_count), tree(frame_count * detectors) {}

    std::vector<Outcome> frames;
    SumTree tree;
  };

  OpenRow& note_outcome(size_t detector, const Rows& batch, int64_t at);
  void finish(int64_t row, const std::vector<Outcome>& frames, const SumTree::Sums& sums) const;
  std::string cause_of(const Outcome& outcome, int64_t frame) const;

  const Job& job_;
  const std::vector<const Source*> sources_;
  const Plan& plan_;
  const Write write_;
  const bool skips_flagged_;
  const bool is_plain_sum_;  // of --sum with no monitor; any other row is a mean

  std::mutex mutex_;
  std::map<int64_t, OpenRow> open_rows_;
};

}  // namespace ringsum

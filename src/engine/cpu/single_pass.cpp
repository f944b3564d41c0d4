// The fast path on the CPU: up to 32 frames at a time, from stored bytes to bins, tile by tile.
#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "engine/batch_rows.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "engine/cpu/lane_tile.hpp"
#include "engine/cpu/lit_tile.hpp"
#include "engine/cpu/row_writer.hpp"
#include "engine/cpu/workers.hpp"

namespace ringsum::cpu {
namespace {

// Up to this, as in any pattern, the sums stay in the cache and cost little beside the weights.
constexpr int64_t few_bins = 8192;
// Above this, sums for 16 frames would take hundreds of megabytes in each thread.
constexpr int64_t most_bins_in_lanes = int64_t{1} << 20;

class SinglePassWorker final : public Worker {
 public:
  SinglePassWorker(const Plan& plan, const WeightForms& forms, const Kernel& kernel,
                   Worker& bin_by_bin)
      : plan_(plan),
        forms_(forms),
        weights_(forms.by_tile()),
        kernel_(kernel),
        bin_by_bin_(bin_by_bin),
        most_frames_(plan.bins() <= most_bins_in_lanes ? frames_per_sweep(plan, kernel) : 1),
        fewest_in_lanes_(plan.bins() <= few_bins ? 2 : 3),
        lanes_(most_frames_),
        tile_(kernel),
        lit_(plan),
        values_(kernel.tile_pixels),
        raw_sums_(plan.bins() * most_frames_),
        excess_sums_(has_poisson_errors(plan) ? raw_sums_.size() : 0),
        writer_(plan) {}

  void integrate(const Batch& batch) override {
    frames_.clear();
    negative_rows_.clear();
    writer_.start_batch(batch.sums.empty() || batch.has_pieces ? nullptr : &forms_.sizes());
    size_t held_bytes = 0;
    for (int64_t index = 0; index < std::ssize(batch.outcomes); ++index) {
      std::optional<EncodedFrame> frame = open_frame(plan_.pixels(), batch, index);
      if (!frame) continue;
      if (!frames_.empty() && !lanes_[0].is_like(*frame)) integrate_started(batch);
      held_bytes = (frames_.empty() ? 0 : held_bytes) + frame->bytes->held_bytes();
      lanes_[frames_.size()].start({plan_.pixels(), plan_.active.data(), plan_.pixel_rules},
                                   kernel_, std::move(*frame), batch.outcomes[index]);
      frames_.push_back(index);
      // A second group is begun only if it can be filled.
      const size_t most_bytes = frames_.size() == lanes ? most_held_bytes / 2 : most_held_bytes;
      if (frames_.size() == most_frames_ || held_bytes >= most_bytes) integrate_started(batch);
    }
    integrate_started(batch);
    writer_.close_row(batch);
    blank_failed_rows(plan_, batch);
    for (const int64_t row : negative_rows_) {
      std::vector<int64_t> row_ends;
      bin_by_bin_.integrate(rows_of(plan_, batch, row, row + 1, row_ends));
    }
  }

 private:
  void integrate_started(const Batch& batch) {
    if (frames_.size() >= fewest_in_lanes_) {
      sum_in_lanes();
      for (size_t lane = 0; lane < frames_.size(); lane += lanes) {
        write_rows(batch, lane, group_from(lane).size(), sums(lane), lanes);
      }
    } else {
      for (size_t lane = 0; lane < frames_.size(); ++lane) {
        sum_single(lanes_[lane]);
        write_rows(batch, lane, 1, sums(), 1);
      }
    }
    for (size_t lane = 0; lane < frames_.size(); ++lane) {
      lanes_[lane].finish();
      if (excess_sums_.empty() || !lanes_[lane].may_be_negative()) continue;
      if (batch.has_pieces) {
        batch.outcomes[frames_[lane]].may_be_negative = true;
      } else if (batch.kind().adds_frames) {
        negative_rows_.insert(batch.row_of(frames_[lane]));
      }
    }
    frames_.clear();
  }

  TileWeights weights_at(int64_t first_pixel) const {
    const TiledWeights::Tile& tile = weights_.tiles()[first_pixel / kernel_.tile_pixels];
    return {tile.runs.data(), tile.runs.size(), tile.quads.data()};
  }

  std::span<FrameLane> group_from(size_t lane) {
    return {&lanes_[lane], std::min<size_t>(lanes, frames_.size() - lane)};
  }

  // Of the group that starts at `lane`.
  Accumulators sums(size_t lane = 0) {
    const size_t at = lane * plan_.bins();
    return {raw_sums_.data() + at, excess_sums_.empty() ? nullptr : excess_sums_.data() + at,
            writer_.least_pixel_variance(), plan_.has_pedestal};
  }

  int64_t tile_end(int64_t first) const {
    return std::min<int64_t>(first + kernel_.tile_pixels, plan_.pixels());
  }

  void sum_in_lanes() {
    for (int64_t first = 0; first < plan_.pixels(); first += kernel_.tile_pixels) {
      // The second group finds the tile's weights in the cache.
      for (size_t lane = 0; lane < frames_.size(); lane += lanes) {
        // Tiles without weights are decoded too, as damage there must still flag the frame.
        const std::optional<Records> records = tile_.decode(
            group_from(lane), first, tile_end(first), weights_at(first).run_count > 0, lit_);
        lit_.integrate(sums(lane), lanes);
        if (records) kernel_.integrate_lanes(weights_at(first), *records, sums(lane));
      }
    }
  }

  // Adds the same terms in the same order as sum_in_lanes.
  void sum_single(FrameLane& lane) {
    const size_t step = segment_pixels(lane.type());
    for (int64_t first = 0; first < plan_.pixels(); first += kernel_.tile_pixels) {
      float* written = values_.begin();
      for (int64_t at = first; at < tile_end(first); at += int64_t(step)) {
        advance_together(kernel_, {&lane, 1}, scratch_.data(), [](size_t) {});
        lit_.take(lane, 0, at);
        if (lane.encoding() != Encoding::raw && lane.bits() == 0) continue;
        float* const segment = &values_[at - first];
        std::fill(written, segment, 0);
        lane.take_floats(segment);
        written = segment + step;
      }
      lit_.integrate(sums(), 1);
      if (written == values_.begin()) continue;
      std::fill(written, values_.end(), 0);
      kernel_.integrate_single(weights_at(first), values_.data(), sums());
    }
  }

  // Writes the rows of `count` lanes, whose sums lie `stride` apart, and clears the sums.
  void write_rows(const Batch& batch, size_t first_lane, size_t count, Accumulators summed,
                  size_t stride) {
    writer_.add(batch,
                {{&lanes_[first_lane], count}, {&frames_[first_lane], count}, summed, stride});
  }

  const Plan& plan_;
  const WeightForms& forms_;
  const TiledWeights& weights_;
  const Kernel& kernel_;
  Worker& bin_by_bin_;
  const size_t most_frames_;
  const size_t fewest_in_lanes_;  // fewer are quicker one by one
  std::vector<FrameLane> lanes_;
  std::vector<int64_t> frames_;  // of the batch, for each lane in use
  // The Poisson variance of a sum is the sum of its frames' only if none has a negative pixel.
  std::set<int64_t> negative_rows_;
  Buffer<SegmentScratch> scratch_{lanes};
  LaneTile tile_;
  LitTile lit_;
  Buffer<float> values_;
  Buffer<double> raw_sums_;
  Buffer<double> excess_sums_;
  RowWriter writer_;
};

}  // namespace

int64_t frames_per_sweep(const Plan& plan, const Kernel& kernel) {
  return plan.bins() <= few_bins ? kernel.lane_groups * lanes : lanes;
}

std::unique_ptr<Worker> make_single_pass_worker(const Plan& plan, const WeightForms& forms,
                                                const Kernel& kernel, Worker& bin_by_bin) {
  return std::make_unique<SinglePassWorker>(plan, forms, kernel, bin_by_bin);
}

}  // namespace ringsum::cpu

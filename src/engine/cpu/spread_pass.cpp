// Azimuthal errors of a pattern in one pass, up to 16 frames at a time and tile by tile.
//
// The spread about the mean m is sum (w s)^2 - 2 m sum (w s)(w n) + m^2 sum (w n)^2. In float64
// that keeps enough digits unless the pixels differ by less than about 1/1000 of their mean. A
// frame with such a bin is done again bin by bin, and so are floats, which may or may not be
// counts.
#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/bin_result.hpp"
#include "engine/cpu/bin_pixels.hpp"
#include "engine/cpu/lane_tile.hpp"
#include "engine/cpu/opened_frames.hpp"
#include "engine/cpu/workers.hpp"

namespace ringsum::cpu {
namespace {

// Nothing if too many digits are lost. The three sums lie `stride` apart, and read invalid pixels
// as 0.
std::optional<ReducedBin> finish_spread(const double* sums, size_t stride, const BinShape& valid,
                                        const BinShape& invalid, const BinShape& magnitude,
                                        const ErrorRules& rules) {
  if (valid.pixels == 0) return ReducedBin{};
  if (std::abs(valid.norm) < 1e-4 * magnitude.norm ||
      valid.norm_squares < 1e-3 * magnitude.norm_squares ||
      valid.weight_squares < 1e-3 * magnitude.weight_squares) {
    return std::nullopt;
  }
  const CentredSums all{{.signal = sums[0] + invalid.dark,
                         .norm = valid.norm,
                         .weight = valid.weight,
                         .norm_squares = valid.norm_squares,
                         .norm_cubes = valid.norm_cubes,
                         .weight_squares = valid.weight_squares,
                         .pixels = valid.pixels},
                        sums[stride] - invalid.dark_squares,
                        sums[2 * stride] + invalid.dark_norms};
  const double mean = all.moments.signal / valid.norm;
  const double spread = spread_about(all, mean);
  const double variance = rules.variance(all.moments, spread, true);
  // The rounding errors of long sums grow with the root of their length.
  const double largest =
      sums[stride] + magnitude.dark_squares + mean * mean * magnitude.norm_squares;
  // Bessel's correction can magnify an error beside the floor.
  const double least = at_least_one_count(spread, valid.weight_squares / 10, valid.pixels);
  if (!std::isnan(variance) && largest * std::sqrt(magnitude.pixels) > 1e8 * least) {
    return std::nullopt;
  }
  return ReducedBin{all.moments, variance};
}

class SpreadWorker final : public Worker {
 public:
  SpreadWorker(const Plan& plan, const WeightForms& forms, const Kernel& kernel, Worker& bin_by_bin)
      : plan_(plan),
        forms_(forms),
        kernel_(kernel),
        bin_by_bin_(bin_by_bin),
        rules_(error_rules(plan, {})),
        tile_(kernel),
        sums_(plan.bins() * 3 * lanes) {}

  void integrate(const Batch& batch) override {
    for_each_group(plan_, batch, lanes, [&](std::span<const OpenedFrame> frames) {
      const bool are_counts = frames[0].encoded.format.type != PixelType::float32;
      const unsigned done = are_counts ? integrate_counts(batch, frames) : 0;
      for (size_t first = 0; first < frames.size(); ++first) {
        if (done >> first & 1) continue;
        size_t last = first;
        while (last + 1 < frames.size() && (done >> (last + 1) & 1) == 0 &&
               frames[last + 1].index == frames[last].index + 1) {
          ++last;
        }
        go_bin_by_bin(batch, frames.subspan(first, last + 1 - first));
        first = last;
      }
    });
    blank_failed_rows(plan_, batch);
  }

 private:
  // Returns a bit for each frame that is done.
  unsigned integrate_counts(const Batch& batch, std::span<const OpenedFrame> frames) {
    const std::span<FrameLane> used = start_lanes(plan_, kernel_, batch, frames, lanes_);
    const size_t stride = used.size() == 1 ? 1 : lanes;
    std::fill_n(sums_.data(), plan_.bins() * 3 * stride, 0);
    const TiledWeights& weights = forms_.by_tile();
    for (int64_t first = 0; first < plan_.pixels(); first += kernel_.tile_pixels) {
      sum_tile(used, weights.tiles()[first / kernel_.tile_pixels], first);
    }
    for (FrameLane& lane : used) lane.finish();

    const PlanShapes& shapes = forms_.shapes();
    if (!valid_) valid_.emplace(plan_, shapes.totals, shapes.magnitudes);
    valid_->rebase(used.front().invalid(), last_invalid_);
    last_invalid_ = used.back().invalid();
    unsigned done = 0;
    for (size_t lane = 0; lane < used.size(); ++lane) {
      const int64_t row = frames[lane].index;
      if (batch.outcomes[row].status == FrameStatus::integrated) {
        valid_->move_to(used[lane].invalid());
        if (!write_row(batch, row, &sums_[lane], stride, *valid_, shapes)) continue;
      }
      done |= 1U << lane;
    }
    return done;
  }

  void sum_tile(std::span<FrameLane> frames, const TiledWeights::Tile& tile, int64_t first) {
    const int64_t end = std::min<int64_t>(first + kernel_.tile_pixels, plan_.pixels());
    const TileWeights weights{tile.runs.data(), tile.runs.size(), tile.quads.data()};
    const SpreadTile terms{&plan_.norm[first],
                           plan_.dark.empty() ? nullptr : &plan_.dark.values[first], sums_.data()};
    if (frames.size() > 1) {
      return kernel_.bins->sum_spreads(weights, tile_.decode_whole(frames, first, end), terms);
    }
    for (int64_t at = first; at < end; at += int64_t(segment_pixels(frames[0].type()))) {
      advance_together(kernel_, frames, scratch_.data(),
                       [&](size_t) { frames[0].take_floats(&values_[at - first]); });
    }
    kernel_.bins->sum_spreads_alone(weights, values_.data(), terms);
  }

  // Returns whether every bin has kept its digits.
  bool write_row(const Batch& batch, int64_t row, const double* sums, size_t stride,
                 const ValidTotals<BinShape>& valid, const PlanShapes& shapes) const {
    for (const ErrorRules& rules : rules_) {
      for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
        const std::optional<ReducedBin> reduced =
            finish_spread(sums + 3 * stride * bin, stride, valid[bin], valid.of_invalid(bin),
                          shapes.magnitudes[bin], rules);
        if (!reduced) return false;
        store_bin(batch, row * plan_.bins() + bin, *reduced, rules, batch.exposures[row]);
      }
    }
    return true;
  }

  // The frames follow each other in the batch. They are not opened again, which can mean decoding.
  void go_bin_by_bin(const Batch& batch, std::span<const OpenedFrame> frames) {
    std::vector<int64_t> no_ends;
    Batch rows = rows_of(plan_, batch, frames.front().index, frames.back().index + 1, no_ends);
    rows.open_frame = [&](int64_t frame) { return frames[frame].encoded; };
    bin_by_bin_.integrate(rows);
  }

  const Plan& plan_;
  const WeightForms& forms_;
  const Kernel& kernel_;
  Worker& bin_by_bin_;
  const std::vector<ErrorRules> rules_;
  std::vector<FrameLane> lanes_;
  LaneTile tile_;
  Buffer<SegmentScratch> scratch_{lanes};  // these two for a lone frame
  Buffer<float> values_{most_tile_pixels};
  Buffer<double> sums_;  // as in SpreadTile
  std::optional<ValidTotals<BinShape>> valid_;
  PixelSet last_invalid_;
};

}  // namespace

bool suits_spread_pass(const Plan& plan) {
  // A cake's small bins often lose digits, and its sums outgrow the cache.
  constexpr int64_t most_bins = 16384;
  // A bin of equal pixels has no spread at all under pyFAI's rules, as there is no floor.
  if (plan.bins() > most_bins || plan.pixel_rules.like_pyfai || plan.has_pedestal) return false;
  return std::ranges::all_of(plan.reductions, [](const Reduction& one) {
    const Statistics& statistics = one.statistics;
    return statistics.errors == ErrorModel::azimuthal && !statistics.sigma_clip &&
           !statistics.percentile;
  });
}

std::unique_ptr<Worker> make_spread_worker(const Plan& plan, const WeightForms& forms,
                                           const Kernel& kernel, Worker& bin_by_bin) {
  return std::make_unique<SpreadWorker>(plan, forms, kernel, bin_by_bin);
}

}  // namespace ringsum::cpu

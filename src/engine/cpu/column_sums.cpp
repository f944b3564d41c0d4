#include "engine/cpu/column_sums.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "common/parallel.hpp"
#include "engine/batch_rows.hpp"
#include "engine/cpu/workers.hpp"
#include "engine/error_rules.hpp"
#include "plan/tiled_weights.hpp"

namespace ringsum::cpu {
namespace {

constexpr float pyfais_least_variance = 1;

// Longest first, which keeps the runs of a bin in their order, and so every bit of its sum.
TileWeights sorted_by_length(const TiledWeights::Tile& tile, Arena& storage, std::vector<Run>& runs,
                             std::vector<Quad>& quads) {
  std::array<size_t, Run::max_quads + 1> counts{}, next_run{}, next_quad{};
  for (const Run run : tile.runs) ++counts[run.quads];
  for (size_t length = Run::max_quads; length > 1; --length) {
    next_run[length - 1] = next_run[length] + counts[length];
    next_quad[length - 1] = next_quad[length] + counts[length] * length;
  }
  runs.resize(tile.runs.size());
  quads.resize(tile.quads.size());
  const Quad* from = tile.quads.data();
  for (const Run run : tile.runs) {
    runs[next_run[run.quads]++] = run;
    std::copy_n(from, run.quads, &quads[next_quad[run.quads]]);
    next_quad[run.quads] += run.quads;
    from += run.quads;
  }
  return {storage.keep<Run>(runs).data(), runs.size(), storage.keep<Quad>(quads).data()};
}

}  // namespace

ColumnPlan::ColumnPlan(const Plan& source, int threads)
    : plan(source), tile_pixels(find_kernel("").tile_pixels), sizes(source) {
  const TiledWeights by_bin(plan, tile_pixels, threads);
  tiles.resize(by_bin.tiles().size());
  std::vector<std::vector<Run>> runs(threads);
  std::vector<std::vector<Quad>> quads(threads);
  parallel_for(std::ssize(tiles), threads, [&](int64_t tile, int worker) {
    tiles[tile] = sorted_by_length(by_bin.tiles()[tile], storage, runs[worker], quads[worker]);
  });
}

ColumnWorker::ColumnWorker(const ColumnPlan& shared, const Kernel& kernel)
    : shared_(shared),
      plan_(shared.plan),
      kernel_(kernel),
      is_poisson_(has_poisson_errors(plan_)),
      values_(shared.tile_pixels),
      valid_(plan_, plan_.constants, plan_.magnitudes),
      valid_sizes_(plan_, shared.sizes.totals, shared.sizes.magnitudes),
      dark_(plan_.dark.empty() ? 0 : plan_.bins()),
      weight_squares_(is_poisson_ ? plan_.bins() : 0),
      norm_(plan_.bins()),
      norm_squares_(plan_.bins()),
      count_(plan_.bins()) {
  for (size_t bin = 0; bin < norm_.size(); ++bin) copy_totals(bin);
}

FrameOutcome ColumnWorker::integrate(const EncodedFrame& frame, double exposure, float empty,
                                     const Columns& out) {
  FrameOutcome outcome;
  const auto open = [&](int64_t) { return frame; };
  if (!open_frame(plan_.pixels(), open, 0, outcome)) return outcome;
  const size_t bins = norm_.size();
  std::fill_n(out.variance, bins, 0);
  std::fill_n(out.signal, bins, 0);
  lane_.start({plan_.pixels(), plan_.active.data(), plan_.pixel_rules}, kernel_, frame, outcome);
  sum_frame({out.signal, is_poisson_ ? out.variance : nullptr, pyfais_least_variance,
             plan_.has_pedestal});
  lane_.finish();
  follow_invalid_pixels();
  constexpr size_t bins_in_cache = 128;
  for (size_t first = 0; first < bins; first += bins_in_cache) {
    finish_bins(first, std::min(first + bins_in_cache, bins), exposure, empty, out);
  }
  return outcome;
}

void ColumnWorker::sum_frame(Accumulators sums) {
  const size_t pixels = plan_.pixels();
  const size_t tile_pixels = shared_.tile_pixels;
  for (size_t first = 0; first < pixels; first += tile_pixels) {
    const size_t count = std::min(tile_pixels, pixels - first);
    for (size_t at = 0; at < count; at += segment_pixels(lane_.type())) {
      lane_.advance(scratch_);
      lane_.take_floats(&values_[at]);
    }
    kernel_.integrate_single(shared_.tiles[first / tile_pixels], values_.data(), sums);
  }
}

void ColumnWorker::follow_invalid_pixels() {
  const PixelSet& invalid = lane_.invalid();
  const std::vector<uint32_t> changed_before = valid_.changed_bins();
  const std::vector<uint32_t> rebased = valid_.rebase(invalid, last_invalid_);
  valid_.move_to(invalid);
  valid_sizes_.rebase(invalid, last_invalid_);
  valid_sizes_.move_to(invalid);
  for (const auto* bins : {&changed_before, &rebased, &valid_.changed_bins()}) {
    for (const uint32_t bin : *bins) copy_totals(bin);
  }
  last_invalid_ = invalid;
}

// Taking the invalid pixels away can leave a rounding error: in an empty bin, or below 0.
void ColumnWorker::copy_totals(size_t bin) {
  const bool is_empty = valid_[int64_t(bin)].weights == 0;
  const BinConstants valid = is_empty ? BinConstants{} : valid_[int64_t(bin)];
  const BinSizes size = is_empty ? BinSizes{} : valid_sizes_[int64_t(bin)];
  if (!dark_.empty()) dark_[bin] = valid.dark;
  if (is_poisson_) weight_squares_[bin] = std::max(valid.variance, 0.0);
  norm_[bin] = valid.norm;
  norm_squares_[bin] = std::max(size.norm_squares, 0.0);
  count_[bin] = size.count;
}

// The loops are kept apart so that compilers vectorise each.
inline void ColumnWorker::finish_bins(size_t first, size_t end, double exposure, float empty,
                                      const Columns& out) const {
  const auto set = [=](auto* column, auto value_at) {
    for (size_t bin = first; bin < end; ++bin) column[bin] = value_at(bin);
  };
  const auto set_quotient = [&](float* column, auto value_at) {
    set(column, [&](size_t bin) { return float(value_at(bin)); });
    set(column, [&](size_t bin) {
      const float quotient = column[bin];
      return out.norm_squares[bin] > 0 ? quotient : empty;
    });
  };
  if (!dark_.empty()) set(out.signal, [&](size_t bin) { return out.signal[bin] - dark_[bin]; });
  set(out.norm, [&](size_t bin) { return norm_[bin] * exposure; });
  set(out.norm_squares, [&](size_t bin) { return norm_squares_[bin] * exposure * exposure; });
  set(out.count, [&](size_t bin) { return count_[bin]; });
  set_quotient(out.intensity, [&](size_t bin) { return out.signal[bin] / out.norm[bin]; });
  if (!is_poisson_) {
    set(out.error, [&](size_t) { return empty; });
    set(out.deviation, [&](size_t) { return empty; });
    return;
  }
  set(out.variance,
      [&](size_t bin) { return out.variance[bin] + pyfais_least_variance * weight_squares_[bin]; });
  set_quotient(out.error, [&](size_t bin) { return std::sqrt(out.variance[bin]) / out.norm[bin]; });
  set_quotient(out.deviation,
               [&](size_t bin) { return std::sqrt(out.variance[bin] / out.norm_squares[bin]); });
}

}  // namespace ringsum::cpu

#include "engine/cpu/row_writer.hpp"

#include <algorithm>

#include "engine/bin_result.hpp"

namespace ringsum::cpu {

RowWriter::RowWriter(const Plan& plan) : plan_(plan), rules_(plan.recipe), ledger_(plan) {}

void RowWriter::add(const Batch& batch, const SummedFrames& summed) {
  const PixelSet& invalid = summed.lanes.front().invalid();
  if (summed.lanes.size() > 1) {
    ledger_.rebase(invalid, summed.lanes.back().invalid());
  } else {
    ledger_.rebase(invalid, last_lone_invalid_);
    last_lone_invalid_ = invalid;
  }
  if (plan_.recipe.frames_per_row == 1) {
    write_frames(batch, summed);
  } else {
    for (size_t lane = 0; lane < summed.lanes.size(); ++lane) add_to_row(batch, summed, lane);
  }
}

// All rows are first written with the baseline's invalid pixels, in one sweep; the few bins in
// which a frame differs are then written again.
void RowWriter::write_frames(const Batch& batch, const SummedFrames& summed) {
  constexpr int64_t bins_in_cache = 64;
  for (int64_t first = 0; first < plan_.bins(); first += bins_in_cache) {
    const int64_t end = std::min(first + bins_in_cache, plan_.bins());
    for (size_t lane = 0; lane < summed.lanes.size(); ++lane) {
      write_bins(batch, summed, lane, first, end);
    }
  }
  for (size_t lane = 0; lane < summed.lanes.size(); ++lane) {
    ledger_.move_to(summed.lanes[lane].invalid());
    for (const int64_t bin : ledger_.changed_bins()) write_bins(batch, summed, lane, bin, bin + 1);
  }
}

inline void RowWriter::write_bins(const Batch& batch, const SummedFrames& summed, size_t lane,
                                  int64_t first, int64_t end) const {
  const int64_t row_start = summed.frames[lane] * plan_.bins();
  const double exposure = batch.exposures[summed.frames[lane]];
  const float empty = plan_.recipe.statistics.empty;
  const BinSums sums = summed.sums;
  const auto result = [&](int64_t bin) {
    const size_t at = bin * summed.stride + lane;
    return finish_single_pass(sums.raw[at], sums.excess == nullptr ? 0 : sums.excess[at],
                              ledger_.valid(bin), rules_, exposure, empty);
  };
  float* const intensity = &batch.intensity[row_start];
  if (batch.errors.empty()) {
    for (int64_t bin = first; bin < end; ++bin) intensity[bin] = result(bin).intensity;
    return;
  }
  for (int64_t bin = first; bin < end; ++bin) {
    const BinResult both = result(bin);
    intensity[bin] = both.intensity;
    batch.errors[row_start + bin] = both.error;
  }
}

void RowWriter::add_to_row(const Batch& batch, const SummedFrames& summed, size_t lane) {
  const int64_t frame = summed.frames[lane];
  if (const int64_t row = frame / plan_.recipe.frames_per_row; row != open_row_) {
    close_row(batch);
    open_row_ = row;
    row_sums_.assign(plan_.bins(), {});
  }
  ledger_.move_to(summed.lanes[lane].invalid());
  for (int64_t bin = 0; bin < plan_.bins(); ++bin) {
    const BinConstants valid = ledger_.valid(bin);
    if (valid.weights == 0) continue;
    RowSums& sums = row_sums_[bin];
    sums.signal += summed.sums.raw[bin * summed.stride + lane] - valid.dark;
    sums.variance += valid.variance;
    sums.norm += valid.norm * batch.exposures[frame];
  }
}

void RowWriter::close_row(const Batch& batch) {
  if (open_row_ < 0) return;
  for (int64_t bin = 0; bin < plan_.bins(); ++bin) {
    const RowSums& sums = row_sums_[bin];
    const BinResult result =
        divide_sums(sums.signal, sums.variance, sums.norm, 1, plan_.recipe.statistics.empty);
    batch.intensity[open_row_ * plan_.bins() + bin] = result.intensity;
    if (!batch.errors.empty()) batch.errors[open_row_ * plan_.bins() + bin] = result.error;
  }
  open_row_ = -1;
}

}  // namespace ringsum::cpu

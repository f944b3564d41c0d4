#include "engine/cpu/row_writer.hpp"

#include <algorithm>

#include "engine/bin_result.hpp"

namespace ringsum::cpu {

RowWriter::RowWriter(const Plan& plan)
    : plan_(plan), rules_(error_rules(plan, {})), valid_(plan, plan.constants, plan.magnitudes) {}

void RowWriter::start_batch(const PlanSizes* sizes) {
  open_row_ = -1;  // an exception may have left one unfinished
  if (sizes != nullptr && !valid_sizes_) {
    valid_sizes_.emplace(plan_, sizes->totals, sizes->magnitudes);
  }
}

void RowWriter::add(const Batch& batch, const SummedFrames& summed) {
  const size_t count = summed.lanes.size();
  const PixelSet& one = summed.lanes.front().invalid();
  const PixelSet& another = count > 1 ? summed.lanes.back().invalid() : last_lone_invalid_;
  valid_.rebase(one, another);
  if (valid_sizes_ && !batch.sums.empty()) {
    ValidTotals<BinSizes>& sizes = *valid_sizes_;
    sizes.rebase(one, another);
    for (size_t lane = 0; lane < count; ++lane) write_sums(batch, summed, lane, sizes);
  } else if (batch.row_ends.empty()) {
    write_frames(batch, summed);
  } else {
    for (size_t lane = 0; lane < count; ++lane) add_to_row(batch, summed, lane);
  }
  if (count == 1) last_lone_invalid_ = one;
}

// All rows are first written with the baseline's invalid pixels, in one sweep; the few bins in
// which a frame differs are then written again.
void RowWriter::write_frames(const Batch& batch, const SummedFrames& summed) {
  constexpr int64_t bins_in_cache = 64;
  for (const ErrorRules& rules : rules_) {
    for (int64_t first = rules.first_bin; first < rules.end_bin; first += bins_in_cache) {
      const int64_t end = std::min(first + bins_in_cache, rules.end_bin);
      for (size_t lane = 0; lane < summed.lanes.size(); ++lane) {
        write_bins(batch, summed, lane, rules, first, end);
      }
    }
  }
  for (size_t lane = 0; lane < summed.lanes.size(); ++lane) {
    valid_.move_to(summed.lanes[lane].invalid());
    for (const int64_t bin : valid_.changed_bins()) {
      const auto rules = std::ranges::upper_bound(rules_, bin, {}, &ErrorRules::end_bin);
      write_bins(batch, summed, lane, *rules, bin, bin + 1);
    }
  }
}

inline void RowWriter::write_bins(const Batch& batch, const SummedFrames& summed, size_t lane,
                                  const ErrorRules& rules, int64_t first, int64_t end) const {
  const int64_t row_start = summed.frames[lane] * plan_.bins();
  const double exposure = batch.exposures[summed.frames[lane]];
  const float empty = rules.empty;
  const Accumulators sums = summed.sums;
  const auto result = [&](int64_t bin) {
    const size_t at = bin * summed.stride + lane;
    return finish_single_pass(sums.raw[at], sums.excess == nullptr ? 0 : sums.excess[at],
                              valid_[bin], rules, exposure, empty);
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

void RowWriter::write_sums(const Batch& batch, const SummedFrames& summed, size_t lane,
                           ValidTotals<BinSizes>& sizes) {
  valid_.move_to(summed.lanes[lane].invalid());
  sizes.move_to(summed.lanes[lane].invalid());
  const double exposure = batch.exposures[summed.frames[lane]];
  BinSums* const row = &batch.sums[summed.frames[lane] * plan_.bins()];
  for (const ErrorRules& rules : rules_) {
    const bool is_poisson = rules.has_errors && rules.is_poisson;
    for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
      const size_t at = bin * summed.stride + lane;
      const BinConstants valid = valid_[bin];
      const BinSizes size = sizes[bin];
      // Taking the invalid pixels' squares away can leave a rounding error below 0.
      const double squares = std::max(valid.variance, 0.0);
      const double variance =
          is_poisson ? summed.sums.excess[at] + rules.least_pixel_variance * squares : squares;
      const Moments kept{.signal = summed.sums.raw[at] - valid.dark,
                         .norm = valid.norm,
                         .weight = size.count,
                         .variance = variance,
                         .norm_squares = std::max(size.norm_squares, 0.0),
                         .weight_squares = squares,
                         .pixels = valid.weights};
      row[bin] = to_bin_sums({kept, variance}, rules, exposure);
    }
  }
}

void RowWriter::add_to_row(const Batch& batch, const SummedFrames& summed, size_t lane) {
  const int64_t frame = summed.frames[lane];
  const double* const excess = summed.sums.excess;
  if (const int64_t row = batch.row_of(frame); row != open_row_) {
    close_row(batch);
    open_row_ = row;
    row_sums_.assign(plan_.bins(), {});
    if (excess != nullptr) never_valid_ = summed.lanes[lane].invalid();
  } else if (excess != nullptr) {
    never_valid_ = shared_pixels(never_valid_, summed.lanes[lane].invalid());
  }
  valid_.move_to(summed.lanes[lane].invalid());
  for (int64_t bin = 0; bin < std::ssize(row_sums_); ++bin) {
    const BinConstants valid = valid_[bin];
    if (valid.weights == 0) continue;
    RowSums& sums = row_sums_[bin];
    sums.signal += summed.sums.raw[bin * summed.stride + lane] - valid.dark;
    sums.variance += excess != nullptr ? excess[bin * summed.stride + lane] : valid.variance;
    sums.norm += valid.norm * batch.exposures[frame];
  }
}

void RowWriter::close_row(const Batch& batch) {
  if (open_row_ < 0) return;
  const int64_t row_start = open_row_ * plan_.bins();
  const bool is_poisson = has_poisson_errors(plan_);
  if (is_poisson) valid_.move_to(never_valid_);
  for (const ErrorRules& rules : rules_) {
    for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
      RowSums& sums = row_sums_[bin];
      if (is_poisson) {
        sums.variance =
            at_least_one_count(sums.variance, valid_[bin].variance, valid_[bin].weights);
      }
      const BinResult result = divide_sums(sums.signal, sums.variance, sums.norm, 1, rules.empty);
      batch.intensity[row_start + bin] = result.intensity;
      if (!batch.errors.empty()) batch.errors[row_start + bin] = result.error;
    }
  }
  open_row_ = -1;
}

}  // namespace ringsum::cpu

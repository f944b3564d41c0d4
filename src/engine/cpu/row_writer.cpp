#include "engine/cpu/row_writer.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "engine/bin_result.hpp"

namespace ringsum::cpu {
namespace {

constexpr int64_t block_bins = 64;  // whose sums stay in the L1 cache

void clear_sums(const SummedFrames& summed, int64_t first, int64_t end) {
  for (double* const sums : {summed.sums.raw, summed.sums.excess}) {
    if (sums != nullptr) std::fill(sums + first * summed.stride, sums + end * summed.stride, 0);
  }
}

}  // namespace

RowWriter::RowWriter(const Plan& plan)
    : plan_(plan),
      rules_(error_rules(plan, {})),
      valid_(plan, plan.constants, plan.magnitudes),
      written_lanes_(plan.bins()) {}

void RowWriter::start_batch(const PlanSizes* sizes) {
  // An exception may have left a row unfinished.
  if (std::exchange(open_row_, -1) >= 0) row_sums_ = {};
  if (sizes != nullptr && !valid_sizes_) {
    valid_sizes_.emplace(plan_, sizes->totals, sizes->magnitudes);
  }
}

void RowWriter::add(const Batch& batch, const SummedFrames& summed) {
  const size_t count = summed.lanes.size();
  const PixelSet& one = summed.lanes.front().invalid();
  const PixelSet& another = count > 1 ? summed.lanes.back().invalid() : last_lone_invalid_;
  valid_.rebase(one, another);
  if (valid_sizes_ && !batch.sums.empty() && !batch.has_pieces) {
    ValidTotals<BinSizes>& sizes = *valid_sizes_;
    sizes.rebase(one, another);
    for (size_t lane = 0; lane < count; ++lane) write_sums(batch, summed, lane, sizes);
    clear_sums(summed, 0, plan_.bins());
  } else if (batch.row_ends.empty()) {
    write_frames(batch, summed);
  } else {
    add_to_rows(batch, summed);
  }
  if (count == 1) last_lone_invalid_ = one;
}

// The few bins in which a frame's invalid pixels differ from the baseline are written first. One
// sweep then writes the others and clears the sums, which for a map are far larger than any cache.
void RowWriter::write_frames(const Batch& batch, const SummedFrames& summed) {
  for (size_t lane = 0; lane < summed.lanes.size(); ++lane) {
    valid_.move_to(summed.lanes[lane].invalid());
    for (const int64_t bin : valid_.changed_bins()) {
      const auto rules = std::ranges::upper_bound(rules_, bin, {}, &ErrorRules::end_bin);
      write_bins(batch, summed, lane, *rules, bin, bin + 1);
      written_lanes_[bin] |= 1U << lane;
    }
  }
  valid_.move_to_baseline();
  for (const ErrorRules& rules : rules_) {
    for (int64_t first = rules.first_bin; first < rules.end_bin; first += block_bins) {
      write_block(batch, summed, rules, first, std::min(first + block_bins, rules.end_bin));
    }
  }
}

void RowWriter::write_block(const Batch& batch, const SummedFrames& summed, const ErrorRules& rules,
                            int64_t first, int64_t end) {
  kept_results_.clear();
  bool has_weights = false;
  for (int64_t bin = first; bin < end; ++bin) {
    has_weights |= plan_.constants[bin].weights != 0;
    for (unsigned left = std::exchange(written_lanes_[bin], 0); left != 0; left &= left - 1) {
      const int64_t at = summed.frames[std::countr_zero(left)] * plan_.bins() + bin;
      for (const std::span<float> rows : {batch.intensity, batch.errors}) {
        if (!rows.empty()) kept_results_.emplace_back(&rows[at], rows[at]);
      }
    }
  }
  if (!has_weights) {
    // Their sums are never touched, and so take no memory.
    for (const int64_t frame : summed.frames) {
      for (const std::span<float> rows : {batch.intensity, batch.errors}) {
        if (!rows.empty())
          std::fill_n(&rows[frame * plan_.bins() + first], end - first, rules.empty);
      }
    }
    return;
  }
  if (batch.errors.empty()) {
    write_intensities(batch, summed, rules.empty, first, end);
  } else {
    for (size_t lane = 0; lane < summed.lanes.size(); ++lane) {
      write_bins(batch, summed, lane, rules, first, end);
    }
  }
  for (const auto& [place, result] : kept_results_) *place = result;
  clear_sums(summed, first, end);
}

// As write_bins for every lane, but frames of one exposure share the division of divide_sums.
void RowWriter::write_intensities(const Batch& batch, const SummedFrames& summed, float empty,
                                  int64_t first, int64_t end) const {
  const int64_t count = end - first;
  std::array<double, block_bins> darks, norms, scales;
  std::array<uint8_t, block_bins> empty_bins;
  size_t empty_count = 0;
  for (int64_t at = 0; at < count; ++at) {
    const BinConstants valid = valid_[first + at];
    darks[at] = valid.dark;
    norms[at] = valid.norm;
    empty_bins[empty_count] = uint8_t(at);
    empty_count += size_t(valid.weights == 0 || valid.norm == 0);
  }
  const size_t stride = summed.stride;
  const bool has_next = end + block_bins <= plan_.bins();
  for (size_t lane = 0; lane < summed.lanes.size(); ++lane) {
    const double exposure = batch.exposures[summed.frames[lane]];
    if (lane == 0 || exposure != batch.exposures[summed.frames[lane - 1]]) {
      for (int64_t at = 0; at < count; ++at) scales[at] = 1 / (norms[at] * exposure);
    }
    const double* const raw = summed.sums.raw + first * stride + lane;
    float* const intensity = &batch.intensity[summed.frames[lane] * plan_.bins() + first];
    // Each lane fetches a share of the next block's sums, and its own part of the row.
    for (int64_t at = 0; has_next && at < block_bins; at += 16) {
      const double* const next = summed.sums.raw + end * stride + lane * block_bins + at;
      __builtin_prefetch(next, 1);
      __builtin_prefetch(next + 8, 1);
      __builtin_prefetch(intensity + count + at, 1);
    }
    for (int64_t at = 0; at < count; ++at) {
      intensity[at] = float((raw[at * stride] - darks[at]) * scales[at]);
    }
    for (const uint8_t at : std::span(empty_bins.data(), empty_count)) intensity[at] = empty;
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

void RowWriter::add_to_rows(const Batch& batch, const SummedFrames& summed) {
  if (row_sums_.empty()) {
    first_own_ = Buffer<uint32_t>(plan_.bins());
    row_sums_ = Buffer<RowSums>(plan_.bins());
  }
  for (size_t first = 0, end = 0; first < summed.lanes.size(); first = end) {
    const int64_t row = batch.row_of(summed.frames[first]);
    end =
        std::ranges::lower_bound(summed.frames, batch.first_frame(row + 1)) - summed.frames.begin();
    if (row != open_row_) {
      close_row(batch);
      open_row_ = row;
      if (summed.sums.excess != nullptr) never_valid_ = summed.lanes[first].invalid();
    }
    add_to_row(batch, summed, first, end);
  }
}

// Lanes `first` to `end`, in one sweep over the bins, which also clears the sums after the last
// lane. Each bin adds its frames in order.
void RowWriter::add_to_row(const Batch& batch, const SummedFrames& summed, size_t first,
                           size_t end) {
  const double* const raw = summed.sums.raw;
  const double* const excess = summed.sums.excess;
  std::array<double, lanes> exposures{};
  own_constants_.assign(1, {{}, uint32_t(end), 0});
  for (size_t lane = end; lane-- > first;) {
    exposures[lane] = batch.exposures[summed.frames[lane]];
    if (excess != nullptr) never_valid_ = shared_pixels(never_valid_, summed.lanes[lane].invalid());
    valid_.move_to(summed.lanes[lane].invalid());
    for (const uint32_t bin : valid_.changed_bins()) {
      own_constants_.push_back({valid_[bin], uint32_t(lane), first_own_[bin]});
      first_own_[bin] = uint32_t(own_constants_.size() - 1);
    }
  }
  valid_.move_to_baseline();
  for (int64_t bin = 0; bin < plan_.bins(); ++bin) {
    if (plan_.constants[bin].weights == 0) continue;
    const BinConstants usual = valid_[bin];
    const OwnConstants* own = &own_constants_[std::exchange(first_own_[bin], 0)];
    RowSums sums = row_sums_[bin];
    for (size_t lane = first; lane < end; ++lane) {
      const BinConstants* valid = &usual;
      if (own->lane == lane) valid = &std::exchange(own, &own_constants_[own->next])->valid;
      if (valid->weights == 0) continue;
      const size_t at = bin * summed.stride + lane;
      sums.signal += raw[at] - valid->dark;
      sums.variance += excess != nullptr ? excess[at] : valid->variance;
      sums.norm += valid->norm * exposures[lane];
    }
    row_sums_[bin] = sums;
    if (end == summed.lanes.size()) clear_sums(summed, bin, bin + 1);
  }
}

void RowWriter::close_row(const Batch& batch) {
  if (open_row_ < 0) return;
  const int64_t row_start = open_row_ * plan_.bins();
  const bool is_poisson = has_poisson_errors(plan_);
  if (is_poisson) valid_.move_to(never_valid_);
  for (const ErrorRules& rules : rules_) {
    for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
      const RowSums added = std::exchange(row_sums_[bin], {});
      BinSums sums{added.signal, rules.has_errors ? added.variance : 0, added.norm};
      if (is_poisson && rules.has_errors && valid_[bin].weights != 0) {
        sums.least_variance = at_least_one_count(0, valid_[bin].variance, valid_[bin].weights);
      }
      if (batch.has_pieces) {
        batch.sums[row_start + bin] = sums;
        continue;
      }
      const BinResult result = divide_sums(sums, rules.empty);
      batch.intensity[row_start + bin] = result.intensity;
      if (!batch.errors.empty()) batch.errors[row_start + bin] = result.error;
    }
  }
  open_row_ = -1;
}

}  // namespace ringsum::cpu

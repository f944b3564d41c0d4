#include "engine/cpu/invalid_ledger.hpp"

#include <bit>

namespace ringsum::cpu {

InvalidLedger::InvalidLedger(const Plan& plan)
    : plan_(plan), removed_(plan.bins()), is_changed_(plan.bins()) {}

void InvalidLedger::move_to(const PixelSet& invalid) {
  auto before = current_.begin();
  for (const PixelWord& after : invalid) {
    for (; before != current_.end() && before->index < after.index; ++before) {
      book(before->index, before->bits, 0);
    }
    const bool shared = before != current_.end() && before->index == after.index;
    book(after.index, shared ? (before++)->bits : 0, after.bits);
  }
  for (; before != current_.end(); ++before) book(before->index, before->bits, 0);
  current_ = invalid;
}

void InvalidLedger::forget_changes() {
  for (const uint32_t bin : changed_bins_) is_changed_[bin] = 0;
  changed_bins_.clear();
}

void InvalidLedger::book(int64_t word, uint64_t before, uint64_t after) {
  for (uint64_t changed = before ^ after; changed != 0; changed &= changed - 1) {
    const int bit = std::countr_zero(changed);
    const int64_t pixel = word * 64 + bit;
    const PixelConstants known = plan_.pixel_constants(pixel);
    for (const Weight weight : plan_.weights(pixel)) {
      // Adding and taking away a number above any sum of this bin rounds the term to a grid on
      // which every such sum is exact.
      const BinConstants& magnitude = plan_.magnitudes[weight.bin];
      const BinConstants large = (magnitude + magnitude) + (magnitude + magnitude);
      const BinConstants term = (known.times(weight.value) + large) - large;
      BinConstants& removed = removed_[weight.bin];
      removed = (after >> bit & 1) ? removed + term : removed - term;
      if (!is_changed_[weight.bin]) changed_bins_.push_back(weight.bin);
      is_changed_[weight.bin] = 1;
    }
  }
}

}  // namespace ringsum::cpu

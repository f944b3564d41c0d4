#include "output/used_frames.hpp"

#include <algorithm>
#include <cmath>

namespace ringsum {

bool leaves_frames_out(const ResultLayout& layout, const Rows& rows) {
  return layout.skip_flagged && layout.grouping.sums_frames() &&
         !std::ranges::all_of(rows.statuses, is_in_row);
}

void sum_used_frames(const Rows& rows, const Grouping& grouping, std::span<const double> values,
                     std::span<double> of_rows) {
  auto value = values.begin();
  for (int64_t row = 0; row < rows.count; ++row) {
    of_rows[row] = 0;
    for (const FrameStatus status : rows.statuses_of(rows.first + row, grouping)) {
      if (is_in_row(status)) of_rows[row] += *value;
      ++value;
    }
  }
}

void average_used_frames(const Rows& rows, const Grouping& grouping, std::span<const double> values,
                         std::span<double> of_rows) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const auto statuses = rows.statuses_of(rows.first + row, grouping);
    const auto own = values.first(statuses.size());
    values = values.subspan(statuses.size());
    if (std::ranges::all_of(statuses, is_in_row) || std::ranges::none_of(statuses, is_in_row))
      continue;
    // About the first value, so that a motor which stands keeps its position exactly.
    double first = NAN, offsets = 0, count = 0;
    for (size_t frame = 0; frame < own.size(); ++frame) {
      if (!is_in_row(statuses[frame]) || !std::isfinite(own[frame])) continue;
      if (count++ == 0) first = own[frame];
      offsets += own[frame] - first;
    }
    of_rows[row] = first + offsets / count;
  }
}

}  // namespace ringsum

// Under --skip-flagged, a row's motors, time and monitor are those of the frames that it holds.
#pragma once

#include <span>

#include "output/sink.hpp"

namespace ringsum {

// Whether any of these rows may lack some of its frames.
bool leaves_frames_out(const ResultLayout& layout, const Rows& rows);

// `values` begin at the first frame of `rows`, and `of_rows` at their first row.
void sum_used_frames(const Rows& rows, const Grouping& grouping, std::span<const double> values,
                     std::span<double> of_rows);
// A row that holds all of its frames, or none, stays as it is. Values that are not finite are left
// out.
void average_used_frames(const Rows& rows, const Grouping& grouping, std::span<const double> values,
                         std::span<double> of_rows);

}  // namespace ringsum

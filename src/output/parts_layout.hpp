// How an output's rows are dealt out to its parts: files beside it, behind virtual datasets.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace ringsum {

// Stripes of consecutive rows go to each part in turn.
struct PartsLayout {
  std::vector<std::string> files;  // in the output's folder; none if it is one file
  int64_t stripe_rows = 1;
  std::string run_id;  // tells its parts from those of any other run

  int64_t count() const { return static_cast<int64_t>(files.size()); }
  int64_t part_of(int64_t row) const { return row / stripe_rows % count(); }
  int64_t stripe_end(int64_t row) const { return (row / stripe_rows + 1) * stripe_rows; }
};

// The threads of one process need short stripes to be in different parts at once. A process that
// has a part to itself reads best in one long stripe.
enum class Striping { short_stripes, one_stripe_each };

}  // namespace ringsum

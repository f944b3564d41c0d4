// Decides which of the files that the inputs name make up the series, and opens those.
#pragma once

#include <string>
#include <vector>

#include "source/files/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

struct InputSurvey {
  std::vector<Scan> scans;  // at least one
  std::string refusal;      // if they can be described, but seem out of order or incomplete
};

// Each file that is left out is told of: to `warn` if it holds frames. Throws InputError.
InputSurvey survey(const SourceOptions& options, const Notify& notify, const Notify& warn);

}  // namespace ringsum

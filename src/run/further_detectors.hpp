// The options and the frames of each detector that --merge-with adds.
#pragma once

#include <memory>
#include <string>

#include "ringsum/observer.hpp"
#include "ringsum/options.hpp"
#include "source/source.hpp"

namespace ringsum {

// With the first detector's bins, statistics and choice of frames, and the geometry held. Throws
// InputError.
Options further_options(const Options& first, const MergedDetector& detector, const Notify& notify);

// Throws InputError.
std::shared_ptr<const Source> open_further(const MergedDetector& detector, const Options& own,
                                           const Observer& observer);

}  // namespace ringsum

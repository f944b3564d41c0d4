// The parts of a recipe that say what is made of the pixels: bins, statistics and sample angles.
#pragma once

#include <functional>

#include "common/notify.hpp"
#include "ringsum/options.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

// All throw InputError.

// `regions` is the image that Options::regions names, or empty.
Binning load_binning(const Options& options, SharedImage<float> regions = {});
Statistics statistics_of(const Options& options);

// Each angle must be one number: a recipe has one geometry.
SampleAngles sample_angles_of(const Options& options);

// Reads its file.
Unit unit_of(const FurtherReduction& further, const Options& options);

// Those of --roi and then of --also, for a recipe that is otherwise complete. `load_mask` gives the
// mask that a set of options stands for.
std::vector<Subentry> load_subentries(
    const Options& options, const Recipe& recipe,
    const std::function<SharedImage<uint8_t>(const Options&)>& load_mask, const Notify& notify);

}  // namespace ringsum

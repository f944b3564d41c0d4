// From options, which name files, to a recipe, which holds what is in them.
#pragma once

#include <optional>

#include "ringsum/options.hpp"
#include "run/load_geometry.hpp"
#include "source/source.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

// After hold_geometry. Reads the masks and correction images into the options, so that their files
// are needed no more. Optional: load_recipe reads what is not held. Throws InputError.
void hold_images(Options& options);

// All that a recipe takes from a source: equal options and setups give equal plans.
struct SourceSetup {
  Shape frame;
  std::optional<StatedGeometry> geometry;  // see geometry_from_input
  // Never null, but maybe empty.
  std::shared_ptr<const Mask> mask;
  std::shared_ptr<const Image<float>> flat;  // if the options have none

  bool operator==(const SourceSetup& other) const;
};

// Both after hold_geometry, and both throw InputError.
SourceSetup setup_of(const Options& options, const Source& source);
Recipe load_recipe(const Options& options, const SourceSetup& setup, const Notify& notify);

}  // namespace ringsum

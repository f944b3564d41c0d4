// From options, which name files, to a recipe, which holds what is in them.
#pragma once

#include <optional>

#include "ringsum/options.hpp"
#include "source/source.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

// The geometry that the options give, if they give one. Throws InputError.
std::optional<Geometry> given_geometry(const Options& options, const Notify& notify);

// Without `geometry`, takes the source's own. Throws InputError.
Recipe load_recipe(const Options& options, const std::optional<Geometry>& geometry,
                   const Source& source, const Notify& notify);

}  // namespace ringsum

ringsum_room(plan
  SOURCES bin_weights.cpp grid.cpp plan.cpp recipe.cpp splitting.cpp tiled_weights.cpp
  USES ringsum_geometry)

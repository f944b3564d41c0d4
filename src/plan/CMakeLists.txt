ringsum_room(plan
  SOURCES bin_weights.cpp grid.cpp plan.cpp recipe.cpp ring_shares.cpp splitting.cpp tiled_weights.cpp
          true_shares.cpp
  USES ringsum_geometry)
# Lets loops with a choice in them vectorise. It changes no result.
target_compile_options(ringsum_plan PRIVATE -fno-trapping-math)

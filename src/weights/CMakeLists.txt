ringsum_library(weights USES ringsum_geometry ringsum_plan)
# Lets loops with a choice in them vectorise. It changes no result.
target_compile_options(ringsum_weights PRIVATE -fno-trapping-math)

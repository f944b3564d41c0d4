ringsum_library(plan USES ringsum_common)
# Lets loops with a choice in them vectorise. It changes no result.
target_compile_options(ringsum_plan PRIVATE -fno-trapping-math)

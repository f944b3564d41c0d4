ringsum_library(geometry USES ringsum_common)
# Lets loops with a choice in them vectorise. It changes no result.
set_source_files_properties(scattering.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

ringsum_library(geometry USES ringsum_common)
target_link_libraries(ringsum_geometry PRIVATE ringsum_hdf5 nlohmann_json::nlohmann_json)
# Lets loops with a choice in them vectorise. It changes no result.
set_source_files_properties(scattering.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

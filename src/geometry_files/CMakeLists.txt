ringsum_library(geometry_files USES ringsum_geometry ringsum_hdf5 nlohmann_json::nlohmann_json)

if(RINGSUM_TESTS)
  add_executable(geometry_probe ${PROJECT_SOURCE_DIR}/tests/geometry_probe.cpp)
  target_link_libraries(geometry_probe PRIVATE ringsum_geometry_files)
endif()

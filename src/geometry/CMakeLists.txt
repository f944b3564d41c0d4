ringsum_room(geometry
  SOURCES
    attenuation.cpp detector.cpp detector_file.cpp detector_model.cpp detector_settings.cpp
    detector_table.cpp gap_mask.cpp mask_polarity.cpp parallax.cpp pixel_layout.cpp
    pixel_locator.cpp poni.cpp scattering.cpp settings.cpp spline.cpp stray_keys.cpp text.cpp unit.cpp
  USES ringsum_common)
target_link_libraries(ringsum_geometry PRIVATE ringsum_hdf5 nlohmann_json::nlohmann_json)
# Lets loops with a choice in them vectorise. It changes no result.
set_source_files_properties(scattering.cpp PROPERTIES COMPILE_OPTIONS -fno-trapping-math)

if(RINGSUM_TESTS)
  add_executable(geometry_probe ${PROJECT_SOURCE_DIR}/tests/geometry_probe.cpp)
  target_link_libraries(geometry_probe PRIVATE ringsum_geometry)
endif()

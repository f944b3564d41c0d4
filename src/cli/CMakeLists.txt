file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ringsum ${sources})
target_link_libraries(ringsum PRIVATE
  ringsum_config ringsum_pipeline ringsum_synth CLI11::CLI11 nlohmann_json::nlohmann_json)

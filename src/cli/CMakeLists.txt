file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
ringsum_library(cli
  SOURCES ${sources}
  USES ringsum_bench ringsum_export ringsum_image ringsum_live CLI11::CLI11 nlohmann_json::nlohmann_json)

add_executable(ringsum main.cpp)
target_link_libraries(ringsum PRIVATE ringsum_cli)
add_dependencies(programs ringsum)

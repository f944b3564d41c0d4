# The table is a library of its own, so that `make lint` gets Python's types without a whole build.
set(table forms.cpp option.cpp table.cpp)
ringsum_library(option_table SOURCES ${table} USES ringsum_common)
add_executable(option_reference reference/main.cpp)
target_link_libraries(option_reference PRIVATE ringsum_option_table)
add_dependencies(programs option_reference)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${table})
ringsum_library(options SOURCES ${sources} USES ringsum_option_table ringsum_geometry_files ringsum_output)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
ringsum_room(pipeline
  SOURCES ${sources}
  USES ringsum_engine ringsum_geometry ringsum_output ringsum_plan ringsum_source ringsum_topology
       ZLIB::ZLIB)

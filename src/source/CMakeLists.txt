file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp datasets/*.cpp files/*.cpp growing/*.cpp hdf5/*.cpp)
ringsum_library(source
  SOURCES ${sources}
  USES ringsum_codec ringsum_engine ringsum_geometry ringsum_hdf5 ringsum_images)

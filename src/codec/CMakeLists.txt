ringsum_library(codec
  SOURCES bitshuffle.cpp compression.cpp filters.cpp pooled_buffer.cpp transpose.cpp
  USES ringsum_common PkgConfig::LZ4 PkgConfig::ZSTD ZLIB::ZLIB)

if(BLOSC_FOUND)
  target_link_libraries(ringsum_codec PRIVATE PkgConfig::BLOSC)
  target_compile_definitions(ringsum_codec PRIVATE RINGSUM_HAVE_BLOSC)
endif()
if(DEFLATE_FOUND)
  target_link_libraries(ringsum_codec PRIVATE PkgConfig::DEFLATE)
  target_compile_definitions(ringsum_codec PRIVATE RINGSUM_HAVE_LIBDEFLATE)
endif()

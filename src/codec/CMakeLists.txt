ringsum_library(codec USES ringsum_common PkgConfig::LZ4 PkgConfig::ZSTD ZLIB::ZLIB)

foreach(library BLOSC DEFLATE)
  if(${library}_FOUND)
    target_link_libraries(ringsum_codec PRIVATE PkgConfig::${library})
    target_compile_definitions(ringsum_codec PRIVATE RINGSUM_HAVE_${library})
  endif()
endforeach()

ringsum_room(images
  SOURCES byte_offset.cpp cbf.cpp content.cpp edf.cpp header_text.cpp image_file.cpp
          mask_formats.cpp npy.cpp reader.cpp tiff.cpp unpack.cpp
  USES ringsum_codec ZLIB::ZLIB)

if(TIFF_FOUND)
  target_sources(ringsum_images PRIVATE tiff_handle.cpp)
  target_link_libraries(ringsum_images PRIVATE PkgConfig::TIFF)
  target_compile_definitions(ringsum_images PRIVATE RINGSUM_HAVE_TIFF)
endif()
if(DEFLATE_FOUND)
  target_link_libraries(ringsum_images PRIVATE PkgConfig::DEFLATE)
  target_compile_definitions(ringsum_images PRIVATE RINGSUM_HAVE_DEFLATE)
endif()
if(BZIP2_FOUND)
  target_link_libraries(ringsum_images PRIVATE BZip2::BZip2)
  target_compile_definitions(ringsum_images PRIVATE RINGSUM_HAVE_BZIP2)
endif()

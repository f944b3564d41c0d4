ringsum_room(source
  SOURCES
    frame_values.cpp hdf5/channels.cpp hdf5/chunk_index.cpp hdf5/dectris_master.cpp
    hdf5/discovery.cpp hdf5/lambda.cpp hdf5/layout.cpp hdf5/library_stack.cpp hdf5/node.cpp
    hdf5/opener.cpp hdf5/pixel_mask.cpp hdf5/sample_type.cpp hdf5/scanner.cpp
    hdf5/stated_geometry.cpp hdf5/stored_stack.cpp hdf5/transformations.cpp
    hdf5/virtual_stack.cpp image_stack.cpp inputs.cpp mosaic.cpp names.cpp pixels.cpp
    prefetcher.cpp read_ahead.cpp scan_pixels.cpp series.cpp single_image.cpp stack.cpp survey.cpp
  USES ringsum_codec ringsum_hdf5 ringsum_images)

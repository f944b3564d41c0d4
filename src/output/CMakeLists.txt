ringsum_room(output
  SOURCES chunk_index.cpp file.cpp growing_hdf5.cpp hdf5_node.cpp nexus_arrays.cpp
          nexus_layout.cpp nexus_sink.cpp row_store.cpp run_record.cpp sink.cpp text_sink.cpp
  USES ringsum_codec ringsum_common ringsum_hdf5 nlohmann_json::nlohmann_json)
target_compile_definitions(ringsum_output PUBLIC RINGSUM_VERSION="${PROJECT_VERSION}")

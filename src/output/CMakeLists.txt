ringsum_room(output
  SOURCES chunk_index.cpp destination.cpp file.cpp growing_hdf5.cpp hdf5_node.cpp nexus_arrays.cpp
          nexus_gsas.cpp nexus_layout.cpp nexus_sink.cpp nexus_survey.cpp row_store.cpp
          run_record.cpp sink.cpp text_record.cpp text_rows.cpp text_sink.cpp ticker.cpp
  USES ringsum_codec ringsum_common ringsum_hdf5 nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(ringsum_output PUBLIC RINGSUM_VERSION="${PROJECT_VERSION}")

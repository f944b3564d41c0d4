ringsum_library(output
  USES ringsum_codec ringsum_common ringsum_hdf5 nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_compile_definitions(ringsum_output PUBLIC RINGSUM_VERSION="${PROJECT_VERSION}")

ringsum_library(run
  USES ringsum_geometry_files ringsum_options ringsum_output ringsum_schedule ringsum_source
       ringsum_weights nlohmann_json::nlohmann_json)

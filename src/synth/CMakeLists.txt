ringsum_library(synth
  SOURCES poisson.cpp synth.cpp workload.cpp
  USES ringsum_codec ringsum_geometry_files ringsum_hdf5 ringsum_output)

ringsum_room(synth
  SOURCES poisson.cpp synth.cpp workload.cpp
  USES ringsum_codec ringsum_geometry ringsum_hdf5 ringsum_output)

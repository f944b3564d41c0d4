ringsum_room(bench
  SOURCES bench.cpp limit.cpp sample.cpp stages.cpp storage.cpp
  USES ringsum_energy ringsum_pipeline ringsum_synth)

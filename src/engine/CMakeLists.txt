ringsum_room(engine
  SOURCES batch_rows.cpp reference.cpp reference_statistics.cpp validity.cpp cpu/dispatch.cpp cuda/absent.cpp
  USES ringsum_plan ringsum_codec)

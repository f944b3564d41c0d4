ringsum_room(codec
  SOURCES bitshuffle.cpp compression.cpp transpose.cpp
  USES ringsum_common PkgConfig::LZ4 PkgConfig::ZSTD)

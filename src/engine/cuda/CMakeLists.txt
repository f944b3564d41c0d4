target_sources(ringsum_engine PRIVATE absent.cpp)

# Of the engine it uses only the plain struct Gpu, which needs no library.
ringsum_library(energy SOURCES counters.cpp meter.cpp USES ringsum_common ${CMAKE_DL_LIBS})

# Of the pipeline it uses only the plain struct in options.hpp, which needs no library.
ringsum_room(config SOURCES config.cpp config_geometry.cpp config_method.cpp USES ringsum_geometry)

ringsum_library(image USES ringsum_run ZLIB::ZLIB)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)

# Without these the formats they serve are refused by name, or read more slowly (libdeflate).
pkg_check_modules(TIFF IMPORTED_TARGET libtiff-4)
pkg_check_modules(BLOSC IMPORTED_TARGET blosc)
pkg_check_modules(DEFLATE IMPORTED_TARGET libdeflate)

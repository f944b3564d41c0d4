// Sizes past which an input is refused before anything is allocated. All are above anything real.
#pragma once

#include <cstdint>

namespace ringsum::limits {

constexpr int64_t frame_pixels = int64_t{1} << 28;  // 15 times an Eiger2 16M
constexpr int64_t frames = int64_t{1} << 28;        // in one run
constexpr int64_t image_file_frames = int64_t{1} << 24;
constexpr int64_t unpacked_file_bytes = int64_t{1} << 32;  // of a gzip or bzip2 file
constexpr int64_t chunk_bytes = int64_t{1} << 32;          // of an HDF5 chunk, decoded
constexpr int64_t bins = int64_t{1} << 24;                 // radial x azimuthal
constexpr int64_t plan_weights = int64_t{1} << 31;
constexpr int64_t header_bytes = int64_t{1} << 24;  // of an image header, a PONI or a JSON file
constexpr int threads = 4096;
constexpr int parts = 256;      // of an output; a reader holds them all open
constexpr int link_depth = 16;  // links and virtual datasets within each other

}  // namespace ringsum::limits

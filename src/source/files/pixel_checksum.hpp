// Noticing that a file whose size and time prove nothing now says something else of the pixels.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>

#include "source/files/scan.hpp"

namespace ringsum {

// A CRC-32 of the limits, scaling and kind of detector that the sorted `files` state for these
// scans, and of their masks where frames differ in them. Nothing if they state none of these.
std::optional<uint32_t> pixel_checksum(std::span<const Scan> scans,
                                       std::span<const std::filesystem::path> files);

}  // namespace ringsum

// What the storage gives when files are not in memory.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace ringsum {

constexpr int storage_readers = 16;

// Drops the first gigabytes of the files from the page cache, and reads them in parallel for at
// most `seconds`. Returns bytes a second, or nothing if they cannot be shown to have come from
// storage. Throws FrameError.
std::optional<double> time_storage(const std::vector<std::filesystem::path>& files, double seconds);

}  // namespace ringsum

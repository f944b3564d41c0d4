// Scans from files that are still being written.
#pragma once

#include "source/scan_feed.hpp"

namespace ringsum {

// Throws InputError.
std::unique_ptr<ScanFeed> open_file_feed(FeedOptions options);

}  // namespace ringsum

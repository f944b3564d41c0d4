// The series that a detector sends over ZeroMQ.
#pragma once

#include "source/scan_feed.hpp"

namespace ringsum {

// The only input is the address. Throws InputError.
std::unique_ptr<ScanFeed> open_stream_feed(FeedOptions options);

}  // namespace ringsum

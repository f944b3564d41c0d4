// The thread that reads a stream, and forwards it.
#pragma once

#include "source/scan_feed.hpp"

namespace ringsum::stream {

// The options are checked, and their `forward` is a whole address or empty.
std::unique_ptr<ScanFeed> make_receiver(FeedOptions options);

}  // namespace ringsum::stream

#include "live/live.hpp"
#include "source/growing/file_feed.hpp"
#include "source/stream/stream_feed.hpp"

namespace ringsum {

std::unique_ptr<ScanFeed> open_feed(FeedOptions options) {
  if (is_stream_address(options.source.inputs.at(0))) return open_stream_feed(std::move(options));
  return open_file_feed(std::move(options));
}

}  // namespace ringsum

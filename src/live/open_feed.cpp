#include "common/error.hpp"
#include "live/live.hpp"
#include "source/growing/file_feed.hpp"

namespace ringsum {

std::unique_ptr<ScanFeed> open_feed(FeedOptions options) {
  if (is_stream_address(options.source.inputs.at(0))) {
    throw InputError("this build cannot read streams");
  }

  return open_file_feed(std::move(options));
}

}  // namespace ringsum

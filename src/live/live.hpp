// The loop from scan to scan, under `ringsum live` and Integrator::live.
#pragma once

#include "ringsum/live.hpp"
#include "run/runner.hpp"
#include "source/scan_feed.hpp"

namespace ringsum {

// Checks the options, and touches no socket. Throws InputError.
void check_live(const Options& options, const LiveOptions& live);

// Of a whole number with K, M, G or T after it for powers of 1024. Throws InputError.
int64_t size_in_bytes(const std::string& text);

using OpenFeed = std::function<std::unique_ptr<ScanFeed>(FeedOptions)>;
// A stream's or the files', by the input.
std::unique_ptr<ScanFeed> open_feed(FeedOptions options);

// After settle_options, hold_geometry and hold_images. Returns on a stop, after the last scan, or
// if an output cannot be written. Throws InputError for what is refused before connecting.
LiveSummary run_live(Runner& runner, const Options& options, const LiveOptions& live,
                     const Observer& observer, const LiveObserver& events,
                     const OpenFeed& open = open_feed);

}  // namespace ringsum

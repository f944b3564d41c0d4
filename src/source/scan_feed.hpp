// Scans as they are acquired, one after another: from a detector's stream, or from growing files.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "source/scan_list.hpp"
#include "source/source.hpp"

namespace ringsum {

struct FeedOptions {
  SourceOptions source;                // its inputs need not exist yet
  std::optional<double> idle_seconds;  // the silence that ends a started scan; else the feed's own
  int64_t max_frames = 0;              // in a scan, which ends there

  // Of a stream.
  bool sole_reader = false;
  std::string forward;  // a port or an address
  int64_t buffer_bytes = 0;

  // Both are thread-safe, and outlive the feed and its sources.
  Notify notify, warn;

  // Of files: the monitors and other counters that a frame waits for.
  std::vector<std::string> monitors{};
};

struct FedScan {
  using Clock = std::chrono::steady_clock;

  // Its name, and the fields of its output's name. A stream gives only `name` and `number`. With a
  // `refusal` there is no source.
  ListedScan listed;

  // It grows, and wait_beyond() returns promptly on a stop.
  // - It promises no count above `max_frames`, and gives no frame beyond that.
  // - If it promised a count, it ends with that many; those that never came are missing.
  // - A frame that is lost counts as arrived, so that it holds up no later one.
  // - It may be dropped before its end. The rest of its scan is then passed over.
  std::shared_ptr<const Source> source{};

  // When a frame was received, or seen to be whole; nothing for one that is lost. Thread-safe, and
  // asked before the frame is released. If it is empty, no latency is measured.
  std::function<std::optional<Clock::time_point>(int64_t frame)> arrival{};

  // Of files: how the geometry that it states differs from the first scan's.
  std::vector<GeometryChange> changes{};
};

// Since the feed started.
struct FeedCounts {
  int64_t frames_received = 0;
  int64_t bytes_held = 0;  // of frames that are not released
  int64_t messages_discarded = 0;
};

// Making one checks its options, and throws InputError, but touches no socket and waits for
// nothing. It outlives its sources.
class ScanFeed {
 public:
  virtual ~ScanFeed() = default;

  // Binds, connects and begins to read. From now on a stream is read and forwarded however slow
  // the caller is, until the feed is destroyed. Throws InputError.
  virtual void start() {}

  // Waits until a scan's frame shape, mask and stated geometry are known, which may be before its
  // first frame. The caller has dropped the last source. Nothing on a stop, or if no scan can
  // follow. Throws RunError.
  virtual std::optional<FedScan> next(const std::stop_token& stop) = 0;

  // Before giving up on a failure: waits until the current series has ended and been forwarded, or
  // until a stop. Without forwarding it returns at once.
  virtual void finish_forwarding(const std::stop_token& /*stop*/) {}

  // Thread-safe.
  virtual FeedCounts counts() const { return {}; }
};

inline bool is_stream_address(const std::string& input) {
  return input.starts_with("tcp://") || input.starts_with("ipc://");
}

}  // namespace ringsum

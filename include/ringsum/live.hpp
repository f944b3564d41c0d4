// Integrating scans while they are acquired: see Integrator::live.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "ringsum/observer.hpp"

namespace ringsum {

// Fields are named after the flags of `ringsum live`.
struct LiveOptions {
  int64_t stop_after = 0;      // scans; 0 for no limit
  std::optional<double> idle;  // seconds of silence that end a scan; by default 120 for files
  int64_t max_frames = int64_t{1} << 20;

  // A stream needs one of the first two.
  bool sole_reader = false;
  std::string forward{};              // a port on 127.0.0.1, or an address
  int64_t buffer = int64_t{2} << 30;  // bytes of frames that may wait
};

// Seconds from the arrival of a row's last frame until the row could be read. The first two are
// rounded up, by at most 5 %.
struct Latency {
  int64_t rows = 0;
  double median = 0;
  double percentile_99 = 0;
  double longest = 0;
};

struct LiveScan {
  int64_t number = 0;  // the {scan} of its output's name
  std::string name;
  std::filesystem::path output;
  std::string refusal{};        // if it is not empty, nothing was written
  bool was_up_to_date = false;  // with Options::update; likewise
  bool was_interrupted = false;
  Summary summary{};
  Latency latency{};
};

// Counts are since the start.
struct LiveStatus {
  std::optional<int64_t> scan;  // nothing between scans
  int64_t frames_done = 0;      // flagged ones included
  int64_t frames_lost = 0;      // flagged, for whatever reason
  int64_t frames_waiting = 0;   // they have arrived, and are not done
  int64_t bytes_waiting = 0;    // in a stream's buffer
  int64_t messages_discarded = 0;
};

// Any may be empty. They are called in order, from the thread that called Integrator::live, and
// hold up no work. If one throws, the run is stopped, and then the call throws.
struct LiveObserver {
  std::function<void()> ready{};                   // the plan is built, and the input is being read
  std::function<void(const LiveScan&)> started{};  // its output can be read
  std::function<void(const LiveScan&)> ended{};    // it is stored, or was refused or skipped
  std::function<void(const LiveStatus&)> status{};  // about ten times a second
};

struct LiveSummary {
  int64_t scans = 0;
  int64_t scans_refused = 0;
  int64_t scans_unfinished = 0;  // by a failure or a stop
  int64_t frames = 0;
  int64_t frames_failed = 0;
  int64_t messages_discarded = 0;
  std::string error;  // why it could not go on; empty if it ended or was stopped
};

}  // namespace ringsum

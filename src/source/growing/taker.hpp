// What the followers share.
#pragma once

#include "source/growing/follower.hpp"

namespace ringsum {

// Takes the frames of one master, data file or Bliss entry, in as many steps as they come.
class Taker {
 public:
  Taker(const FeedOptions& options, FileWatch& watch) : options_(options), watch_(watch) {}

  int64_t taken = 0;

  // Goes on to another file, after `frames` of the scan. `head` is the scan's first file, which
  // goes before it in each Series so that masks and geometries are compared.
  void begin(int64_t frames, const Scan* head) {
    taken = 0;
    earlier_ = frames;
    head_ = head;
  }

  bool holds_frames_back() const { return held_since_.has_value(); }

  // Returns whether that was all. `has_ended` is as for WholeFrames. Without `may_end`, more files
  // may follow those of `scan`. A `fault` holds for every frame. Throws InputError.
  bool take(Scan scan, bool has_ended, bool may_end, bool gives_up, const Fault& fault, Poll& poll);

 private:
  void add(const Arrival& all, int64_t end, const Fault& fault, Poll& poll);

  // Reads the monitors. Returns how many of the `whole` frames need not wait for their values.
  int64_t frames_with_values(Arrival& all, int64_t whole, bool is_last, bool gives_up, Poll& poll);

  static int64_t read_counter(const std::string& name, Arrival& all);

  // Its first value goes with the scan's first frame. Its last may be half a line.
  int64_t read_monitor_file(const std::string& name, Arrival& all);

  const FeedOptions& options_;
  FileWatch& watch_;
  int64_t earlier_ = 0;
  const Scan* head_ = nullptr;
  std::optional<PollClock::time_point> held_since_;
  bool waits_for_a_file_ = false;
};

}  // namespace ringsum

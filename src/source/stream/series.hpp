// The frames of one series, put in their places as they come.
#pragma once

#include <atomic>
#include <condition_variable>
#include <map>
#include <mutex>
#include <set>

#include "source/scan_feed.hpp"
#include "source/stream/message.hpp"

namespace ringsum::stream {

using Clock = FedScan::Clock;

// A share of the buffer, until it is destroyed.
struct GiveBack {
  int64_t bytes = 0;
  void operator()(std::atomic<int64_t>* held) const { *held -= bytes; }
};
using Charge = std::unique_ptr<std::atomic<int64_t>, GiveBack>;

struct HeldFrame {
  Array array;
  std::shared_ptr<const void> message;
  Charge charge;
  Clock::time_point arrival;
  double start_seconds = NAN;
};

// Thread-safe.
class Series {
 public:
  // A gap is given up when this many later frames wait behind it.
  static constexpr size_t reordering_frames = 64;

  // It has no frame from `limit` on, and has that many in the end if they are promised.
  Series(int64_t limit, bool is_promised) : limit_(limit), is_promised_(is_promised) {}

  int64_t limit() const { return limit_; }
  bool is_promised() const { return is_promised_; }

  enum class Placed : uint8_t { kept, overrun, again, unwanted };
  // `number` is below the limit. Without a frame, it is an overrun.
  Placed place(int64_t number, std::optional<HeldFrame> frame);
  bool has_gap() const;
  void give_up_gaps();
  void end();
  // Frees its frames, and keeps no more.
  void abandon();

  Arrived arrived() const;
  Arrived wait_beyond(int64_t frames, const std::stop_token& stop);
  // Its format has only the type. Throws FrameError.
  EncodedFrame open(int64_t number) const;
  void release(const FrameSelection& frames);
  std::optional<Clock::time_point> arrival(int64_t number) const;
  // Seconds from the start of the first frame that came; NaN for one that is lost.
  std::vector<double> elapsed(const FrameSelection& frames) const;

 private:
  bool is_overrun(int64_t number) const;
  void advance(size_t most_ahead);

  const int64_t limit_;
  const bool is_promised_;

  mutable std::mutex mutex_;
  std::condition_variable_any grown_;
  Arrived arrived_;
  bool is_abandoned_ = false;
  std::set<int64_t> ahead_;  // placed, but behind a gap
  std::map<int64_t, HeldFrame> held_;
  std::map<int64_t, int64_t> overruns_;  // from the first of each run to its end
  double first_seconds_ = NAN;
};

// What holds for all frames of a series.
struct SeriesFacts {
  int64_t number = 0;
  Settings settings{};
  std::shared_ptr<const Mask> mask{};
  bool is_jungfraujoch = false;
};

std::string series_name(int64_t number);

// The settings have a usable shape. Dropping the source abandons the series.
FedScan scan_of(const std::shared_ptr<Series>& series, SeriesFacts facts,
                const std::string& address);

}  // namespace ringsum::stream

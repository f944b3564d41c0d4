// Sorts a stream's messages into series, which wait here until they are integrated.
#pragma once

#include <deque>

#include "source/stream/series.hpp"

namespace ringsum::stream {

// It touches no socket and reads no clock. One thread, the receiver's, gives it the messages and
// never waits for the integration. It outlives its scans.
class SeriesQueue {
 public:
  // The buffer keeps space for `queued` messages, which ZeroMQ may hold.
  SeriesQueue(FeedOptions options, int queued) : options_(std::move(options)), queued_(queued) {}

  // `owner` keeps the parts alive.
  void take(std::span<const Bytes> parts, std::shared_ptr<const void> owner, Clock::time_point now);
  void discard(const std::string& cause);
  // Says that no message is waiting, so that a silence is the sender's. Returns when to say so
  // again at the latest.
  std::optional<Clock::time_point> note_silence(Clock::time_point now);
  bool is_within_series() const { return current_ && current_->state == State::open; }
  // No message will follow.
  void fail(const std::string& error);

  // The rest is thread-safe. See ScanFeed.
  std::optional<FedScan> next(const std::stop_token& stop);
  FeedCounts counts() const { return {frames_received_, bytes_held_, messages_discarded_}; }
  // From now on series are followed, but not kept. Returns how many were waiting.
  int64_t stop_keeping();

 private:
  enum class State : uint8_t { open, ended, gone_idle, past_last_frame };

  struct Current {
    SeriesFacts facts;
    std::string unique_id;
    std::shared_ptr<Series> series{};
    State state = State::open;
    bool is_queued = false;
    std::optional<std::string> channel{};  // the user's, or that of the first image
    std::string masks_channel{};
    Clock::time_point last_message{}, last_growth{};
    bool has_last_frame = false;
    int64_t last_number = -1;
    int steps_of_two = 0;
    std::set<std::string> said{};
  };

  struct Waiting {
    FedScan scan;
    Charge mask;
  };

  bool is_current(const Message& message) const;
  void begin(const Message& message, SeriesFacts facts, Clock::time_point now);
  void take_start(const Message& message, Clock::time_point now);
  void take_mask(const std::vector<Array>& masks, Shape shape);
  void take_image(const Message& message, int64_t bytes, std::shared_ptr<const void> owner,
                  Clock::time_point now);
  bool admits_number(int64_t number);
  Array pixels_of(const Message& message);
  void close(State state);
  void enqueue(std::string refusal, bool has_new_mask = false);
  Charge charge(int64_t bytes, int64_t reserved);
  void warn_once(const char* topic, const std::string& text);

  const FeedOptions options_;
  const int queued_;
  std::atomic<int64_t> frames_received_ = 0, bytes_held_ = 0, messages_discarded_ = 0;

  std::unique_ptr<Current> current_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Waiting> waiting_;
  bool is_keeping_ = true;
  std::string error_;
};

}  // namespace ringsum::stream

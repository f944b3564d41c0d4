#include "source/stream/receiver.hpp"

#include <utility>

#include <fmt/format.h>

#include "common/threads.hpp"
#include "source/stream/series_queue.hpp"
#include "source/stream/socket.hpp"

namespace ringsum::stream {
namespace {

using namespace std::chrono_literals;

constexpr auto longest_wait = 100ms;  // before the thread looks for a stop
constexpr auto forwarding_after_stop = 5s;
// ZeroMQ tries again at once after losing a connection, unless it broke that off itself.
constexpr auto reconnection_wait = 500ms;
constexpr int forward_queue = 8;  // short, as these die with their consumer

// ZeroMQ's limit counts messages, and is 1,000 unless it is set.
int input_queue(const FeedOptions& options) {
  return static_cast<int>(std::clamp<int64_t>(options.buffer_bytes >> 25, 8, 64));
}

// Also one that each socket is reading or writing, and the one in hand.
int most_queued(const FeedOptions& options) {
  return input_queue(options) + 2 + (options.forward.empty() ? 0 : forward_queue + 1);
}

bool is_on_this_machine(const std::string& bound) {
  return bound.starts_with("ipc://") || bound.starts_with("tcp://127.") ||
         bound.starts_with("tcp://[::1]");
}

class Receiver final : public ScanFeed {
 public:
  explicit Receiver(FeedOptions options)
      : options_(std::move(options)), queue_(options_, most_queued(options_)) {
    zmq();  // so that its absence is told before any set-up
  }

  void start() override {
    context_ = make_context();
    if (!options_.forward.empty()) listen();
    connect();
    thread_ = start_thread([this](const std::stop_token& stop) { run(stop); });
  }

  std::optional<FedScan> next(const std::stop_token& stop) override { return queue_.next(stop); }
  FeedCounts counts() const override { return queue_.counts(); }

  void finish_forwarding(const std::stop_token& stop) override {
    if (const int64_t waiting = queue_.stop_keeping(); waiting > 0) {
      options_.warn(fmt::format("{} more series had come, and will not be integrated", waiting));
    }
    if (options_.forward.empty() || !thread_.joinable()) return;
    is_finishing_ = true;
    const std::stop_callback pass_on(
        stop, [&, own = thread_.get_stop_source()]() mutable { own.request_stop(); });
    thread_.join();
    if (!error_.empty()) throw RunError(error_);
  }

 private:
  const std::string& address() const { return options_.source.inputs.at(0); }

  void listen() {
    output_ = std::make_unique<Socket>(context_.get(), ZMQ_PUSH);
    output_->set(ZMQ_SNDHWM, forward_queue);
    output_->limit_part_bytes(1 << 16);  // a consumer sends only its greeting
    bound_ = output_->bind(options_.forward);
    options_.notify("forwarding on " + bound_);
    if (is_on_this_machine(bound_)) return;
    options_.warn(bound_ +
                  " is open to the network: whoever connects takes frames from the writer");
  }

  void connect() {
    input_ = std::make_unique<Socket>(context_.get(), ZMQ_PULL);
    input_->set(ZMQ_RCVHWM, input_queue(options_));
    input_->limit_part_bytes(most_part_bytes);
    // A reader sends nothing, so it would never notice that a detector has been switched off.
    input_->set(ZMQ_TCP_KEEPALIVE, 1);
    input_->set(ZMQ_TCP_KEEPALIVE_IDLE, 10);
    input_->set(ZMQ_TCP_KEEPALIVE_INTVL, 5);
    input_->set(ZMQ_TCP_KEEPALIVE_CNT, 4);
    input_->connect(address());
  }

  void run(const std::stop_token& stop) {
    try {
      receive(stop);
    } catch (const std::exception& error) {
      queue_.fail(error_ = error.what());
    }
    input_ = nullptr;
  }

  void receive(const std::stop_token& stop) {
    Clock::time_point last_message;
    while (!must_end(stop)) {
      if (std::shared_ptr<const Received> message = Received::from(input_->get())) {
        if (output_ && !forward(message, stop)) break;
        last_message = Clock::now();
        const std::span<const Bytes> parts = message->parts();
        queue_.take(parts, std::move(message), last_message);
        continue;
      }
      const Clock::time_point now = Clock::now();
      const std::optional<Clock::time_point> deadline = queue_.note_silence(now);
      // What the sender has handed over would die with the socket, so it must have paused.
      const bool may_end = stop.stop_requested() || (is_finishing_ && !queue_.is_within_series() &&
                                                     now - last_message >= longest_wait);
      if (output_ && may_end && unsent_ == 0) return end_forwarding(stop, true);
      if (disconnected_at_ && now - *disconnected_at_ > reconnection_wait) {
        take_events();
        if (disconnected_at_) replace_input();
      }
      wait_for(*input_, ZMQ_POLLIN, deadline.value_or(Clock::time_point::max()) - now);
    }
    if (output_) end_forwarding(stop, false);
  }

  bool must_end(const std::stop_token& stop) {
    if (!stop.stop_requested()) return false;
    if (!output_) return true;
    if (!stopped_at_) stopped_at_ = Clock::now();
    return Clock::now() - *stopped_at_ > forwarding_after_stop;
  }

  // False if a stop has ended the wait.
  bool forward(const std::shared_ptr<const Received>& message, const std::stop_token& stop) {
    const Clock::time_point began = Clock::now();
    bool has_warned = false;
    for (size_t part = 0; part < message->parts().size(); ++part) {
      while (!output_->send(message, part, unsent_)) {
        if (must_end(stop)) return false;
        if (Clock::now() - began > 1s && !std::exchange(has_warned, true)) {
          options_.warn(
              fmt::format("waiting for a consumer to take from {}; the stream is held up", bound_));
        }
        wait_for(*output_, ZMQ_POLLOUT, longest_wait);
      }
    }
    return true;
  }

  void end_forwarding(const std::stop_token& stop, bool is_all_sent) {
    // The last bytes may still be in ZeroMQ's own buffer.
    output_->set(ZMQ_LINGER, stop.stop_requested() ? 1'000 : 60'000);
    if (!is_all_sent) {
      error_ = "stopped with messages that were received, and not forwarded";
    } else if (queue_.is_within_series()) {
      options_.warn("stopped within a series, whose rest is not forwarded");
    }
  }

  void wait_for(const Socket& socket, short readiness, Clock::duration longest) {
    zmq_pollitem_t items[] = {{socket.get(), 0, readiness, 0},
                              {input_->events(), 0, ZMQ_POLLIN, 0},
                              {output_ ? output_->events() : nullptr, 0, ZMQ_POLLIN, 0}};
    const auto timeout = std::chrono::ceil<std::chrono::milliseconds>(
        std::min<Clock::duration>(longest, longest_wait));
    if (zmq().poll(items, output_ ? 3 : 2, timeout.count()) < 0 && zmq().last_error() != EINTR) {
      throw RunError(fmt::format("ZeroMQ failed: {}", zmq().strerror(zmq().last_error())));
    }
    if (items[1].revents != 0 || items[2].revents != 0) take_events();
  }

  void take_events() {
    while (const int event = input_->take_event()) {
      disconnected_at_.reset();
      if (event != ZMQ_EVENT_DISCONNECTED) continue;
      disconnected_at_ = Clock::now();
      // Something that is no stream may hang up ten times a second.
      if (std::exchange(warned_at_frames_, counts().frames_received) != counts().frames_received) {
        options_.warn(fmt::format("{} has disconnected; connecting again", address()));
      }
    }
    while (output_ && output_->take_event() != 0) {
      options_.warn("a consumer of --forward has disconnected; what it had not read is lost");
    }
  }

  void replace_input() {
    disconnected_at_.reset();
    queue_.discard(fmt::format("it has a part of over {} MiB, or {} is no ZeroMQ PUSH socket",
                               most_part_bytes >> 20, address()));
    input_ = nullptr;
    connect();
  }

  const FeedOptions options_;
  std::atomic<int64_t> unsent_ = 0;
  std::atomic<bool> is_finishing_ = false;
  Handle context_{nullptr, nullptr};
  SeriesQueue queue_;

  // The thread's, while it runs.
  std::unique_ptr<Socket> input_, output_;
  std::optional<Clock::time_point> disconnected_at_, stopped_at_;
  int64_t warned_at_frames_ = -1;
  std::string bound_, error_;

  std::jthread thread_;
};

}  // namespace

std::unique_ptr<ScanFeed> make_receiver(FeedOptions options) {
  return std::make_unique<Receiver>(std::move(options));
}

}  // namespace ringsum::stream

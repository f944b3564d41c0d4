#include "source/stream/series_queue.hpp"

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "common/text.hpp"
#include "ringsum/error.hpp"

namespace ringsum::stream {
namespace {

// For a frame that others have overtaken, and for the end after the last promised frame.
constexpr std::chrono::seconds grace(1);
constexpr size_t most_series_waiting = 10'000;
// A small part keeps alive the whole of the block that ZeroMQ read it into.
constexpr int64_t message_overhead = 20 << 10;

const Array* find_channel(const std::vector<Array>& arrays, const std::string& channel) {
  const auto found = std::ranges::find(arrays, channel, &Array::channel);
  return found == arrays.end() ? nullptr : &*found;
}

// --channel takes a name, or a number from 0.
std::optional<size_t> channel_place(const std::string& channel, size_t count) {
  const double place = parse_number(channel).value_or(-1);
  if (place >= 0 && place < double(count) && place == std::floor(place)) return size_t(place);
  return std::nullopt;
}

std::string other_shape(Shape found, Shape wanted) {
  return fmt::format("it is {} x {}, but the series is {} x {}", found.rows, found.columns,
                     wanted.rows, wanted.columns);
}

}  // namespace

void SeriesQueue::take(std::span<const Bytes> parts, std::shared_ptr<const void> owner,
                       Clock::time_point now) try {
  const Message message = decode_message(parts);
  if (message.kind == Message::Kind::start) {
    take_start(message, now);
  } else if (message.kind == Message::Kind::image) {
    int64_t bytes = message_overhead;
    for (const Bytes part : parts) bytes += std::ssize(part);
    take_image(message, bytes, std::move(owner), now);
  } else if (message.kind == Message::Kind::end && is_current(message)) {
    close(State::ended);
  }
} catch (const MessageError& error) {
  discard(error.what());
} catch (const std::bad_alloc&) {
  discard("there is no memory for it");
}

void SeriesQueue::discard(const std::string& cause) {
  const uint64_t count = ++messages_discarded_;
  if (count <= 16) {
    options_.warn("a message is discarded: " + cause);
  } else if (std::has_single_bit(count)) {
    options_.warn(fmt::format("{} messages have been discarded; the last: {}", count, cause));
  }
}

void SeriesQueue::warn_once(const char* topic, const std::string& text) {
  if (!current_->said.insert(topic).second) return;
  options_.warn(fmt::format("{}: {}", series_name(current_->facts.number), text));
}

bool SeriesQueue::is_current(const Message& message) const {
  return current_ && current_->facts.number == message.series &&
         (message.unique_id.empty() || current_->unique_id.empty() ||
          message.unique_id == current_->unique_id);
}

void SeriesQueue::begin(const Message& message, SeriesFacts facts, Clock::time_point now) {
  if (is_within_series() && !current_->has_last_frame) {
    warn_once("end", "another series began before its end");
  }
  close(State::ended);
  const int64_t promised = facts.settings.frames;
  current_ = std::make_unique<Current>(Current{std::move(facts), message.unique_id});
  current_->series = std::make_shared<Series>(
      promised > 0 ? std::min(promised, options_.max_frames) : options_.max_frames, promised > 0);
  current_->channel = options_.source.channel;
  current_->last_message = current_->last_growth = now;
}

void SeriesQueue::take_start(const Message& message, Clock::time_point now) {
  const std::shared_ptr<const Mask> last_mask = current_ ? current_->facts.mask : nullptr;
  begin(message, {message.series, message.settings, nullptr, message.is_jungfraujoch}, now);
  const std::optional<Shape>& shape = message.settings.shape;
  if (!shape) return;  // the first image will tell
  if (!is_usable(*shape)) {
    return enqueue(fmt::format("its shape, {} x {}, cannot be used", shape->rows, shape->columns));
  }
  if (options_.source.use_file_mask) take_mask(message.arrays, *shape);
  std::shared_ptr<const Mask>& mask = current_->facts.mask;
  if (mask && last_mask && mask->shape == last_mask->shape && mask->values == last_mask->values) {
    mask = last_mask;
  }
  enqueue("", mask && mask != last_mask);
}

void SeriesQueue::take_mask(const std::vector<Array>& masks, Shape shape) {
  if (masks.empty()) return;
  const std::vector<std::string>& names = current_->facts.settings.channels;
  const std::string wanted = current_->channel.value_or("0");
  const std::optional<size_t> place = channel_place(wanted, names.size());
  const Array* mask = find_channel(masks, place ? names[*place] : wanted);
  if (mask == nullptr && (!current_->channel || masks.size() == 1)) mask = masks.data();
  try {
    if (mask == nullptr) throw MessageError("there is none for this channel");
    if (mask->fault.empty() && mask->shape != shape) {
      throw MessageError(other_shape(mask->shape, shape));
    }
    current_->facts.mask = std::make_shared<Mask>(mask_of(*mask));
    current_->masks_channel = mask->channel;
  } catch (const std::runtime_error& error) {
    warn_once("mask", fmt::format("its pixel mask is left out: {}", error.what()));
  }
}

void SeriesQueue::take_image(const Message& message, int64_t bytes,
                             std::shared_ptr<const void> owner, Clock::time_point now) {
  ++frames_received_;
  if (!is_current(message) || current_->state == State::ended) {
    begin(message, {.number = message.series, .is_jungfraujoch = message.is_jungfraujoch}, now);
    warn_once("start", "its start did not come, so it has no mask or saturation value of its own");
  } else if (current_->state == State::gone_idle) {
    const std::optional<std::string> channel = current_->channel;
    begin(message, current_->facts, now);
    current_->channel = channel;
    warn_once("start", "it goes on after --idle has ended it, as a scan of its own");
  }
  Current& current = *current_;
  current.last_message = now;
  if (!admits_number(message.number)) return;

  HeldFrame frame = {pixels_of(message), std::move(owner), {}, now, message.start_seconds};
  if (!frame.array.fault.empty()) {
    frame.message = nullptr;
    frame.array.bytes = {};
    bytes = message_overhead;
  }
  frame.charge = charge(bytes, std::min(queued_ * bytes, options_.buffer_bytes / 2));
  const int64_t before = current.series->arrived().frames;
  const bool had_gap = current.series->has_gap();
  const Series::Placed placed = current.series->place(
      message.number, frame.charge ? std::optional(std::move(frame)) : std::nullopt);
  if (!had_gap || current.series->arrived().frames > before) current.last_growth = now;
  if (placed == Series::Placed::again) {
    warn_once("again", fmt::format("image {} came twice, or too late for its row, and is left out",
                                   message.number));
  } else if (placed == Series::Placed::overrun) {
    warn_once("overrun", fmt::format("--buffer is full at image {}, so frames are being lost",
                                     message.number));
  }
  const std::optional<Shape>& shape = current.facts.settings.shape;
  if (shape && !current.is_queued) enqueue(is_usable(*shape) ? "" : "its shape cannot be used");
}

bool SeriesQueue::admits_number(int64_t number) {
  Current& current = *current_;
  const int64_t promised = current.facts.settings.frames, limit = current.series->limit();
  if (number >= limit) {
    if (promised > 0 && number >= promised) {
      throw MessageError(fmt::format("image {} is beyond the {} of its series", number, promised));
    }
    if (promised <= 0 && !current.series->arrived().is_final) {
      throw MessageError(fmt::format("image {} is beyond --max-frames", number));
    }
    warn_once("limit", fmt::format("it is ended at --max-frames, after {} frames", limit));
    current.series->end();
  }
  current.has_last_frame |= number == promised - 1;
  current.steps_of_two = number - 2 == current.last_number ? current.steps_of_two + 1 : 0;
  current.last_number = number;
  if (current.steps_of_two == 4) {
    warn_once("alternate",
              "every other image is missing, so another consumer is probably connected. If it "
              "saves the frames, it is losing half of them: stop ringsum");
  }
  return number < limit;
}

Array SeriesQueue::pixels_of(const Message& message) {
  Current& current = *current_;
  if (message.arrays.empty()) return {.fault = "it has no pixel data"};
  const Array* array = current.channel ? find_channel(message.arrays, *current.channel) : nullptr;
  if (const auto place = channel_place(current.channel.value_or("0"), message.arrays.size());
      array == nullptr && place) {
    // Images whose channels are out of order must not get another channel's mask.
    array = find_channel(message.arrays, current.masks_channel);
    if (array == nullptr) array = &message.arrays[*place];
  }
  if (array == nullptr) {
    const std::string& first = message.arrays[0].channel;
    return {.fault = fmt::format(
                "it has no channel {}; {}", in_quotes(current.channel.value_or("")),
                first.empty() ? "leave out --channel" : "its first is " + in_quotes(first))};
  }
  if (!array->fault.empty()) return *array;
  current.channel = array->channel;
  std::optional<Shape>& shape = current.facts.settings.shape;
  if (!shape) shape = array->shape;
  return array->shape == *shape ? *array : Array{.fault = other_shape(array->shape, *shape)};
}

// Only this thread adds to the bytes held.
Charge SeriesQueue::charge(int64_t bytes, int64_t reserved) {
  if (bytes_held_ + bytes > options_.buffer_bytes - reserved) return nullptr;
  bytes_held_ += bytes;
  return Charge(&bytes_held_, GiveBack{bytes});
}

void SeriesQueue::close(State state) {
  if (!current_) return;
  if (current_->state == State::open) {
    current_->series->end();
    if (!current_->is_queued) enqueue("neither a start nor an image has given its shape");
  }
  current_->state = state;
}

void SeriesQueue::enqueue(std::string refusal, bool has_new_mask) {
  Current& current = *current_;
  current.is_queued = true;
  current.facts.settings.channels = {};  // which may be many, and would wait outside the buffer
  Waiting waiting = {scan_of(current.series, current.facts, options_.source.inputs.at(0)), {}};
  const std::scoped_lock lock(mutex_);
  if (!is_keeping_) return;
  if (waiting_.size() >= most_series_waiting) {
    return discard(fmt::format("{} series are waiting, so {} is passed over", waiting_.size(),
                               waiting.scan.listed.name));
  }
  if (has_new_mask && !waiting_.empty()) {
    waiting.mask = charge(std::ssize(current.facts.mask->values), 0);
    if (!waiting.mask) refusal = "--buffer had no space for its mask";
  }
  if (!refusal.empty()) {
    waiting.scan.source = nullptr;
    waiting.scan.listed.refusal = std::move(refusal);
    current.facts.mask = nullptr;
  }
  waiting_.push_back(std::move(waiting));
  changed_.notify_all();
}

std::optional<Clock::time_point> SeriesQueue::note_silence(Clock::time_point now) {
  if (!is_within_series()) return std::nullopt;
  Current& current = *current_;
  std::optional<Clock::time_point> soonest;
  const auto is_past = [&](Clock::time_point deadline) {
    if (deadline > now) soonest = std::min(deadline, soonest.value_or(deadline));
    return deadline <= now;
  };
  if (current.series->has_gap() && is_past(current.last_growth + grace)) {
    current.series->give_up_gaps();
  }
  constexpr double a_year = 3.2e7;  // more would overflow the clock
  const std::chrono::duration<double> idle(std::min(options_.idle_seconds.value_or(0), a_year));
  if (current.has_last_frame) {
    if (is_past(current.last_message + grace)) close(State::past_last_frame);
  } else if (options_.idle_seconds &&
             is_past(current.last_message + std::chrono::ceil<Clock::duration>(idle))) {
    close(State::gone_idle);
  }
  return soonest;
}

void SeriesQueue::fail(const std::string& error) {
  close(State::ended);
  const std::scoped_lock lock(mutex_);
  error_ = error;
  changed_.notify_all();
}

std::optional<FedScan> SeriesQueue::next(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [&] { return !waiting_.empty() || !error_.empty(); });
  if (stop.stop_requested()) return std::nullopt;
  if (waiting_.empty()) throw RunError(error_);
  FedScan scan = std::move(waiting_.front().scan);
  waiting_.pop_front();
  return scan;
}

int64_t SeriesQueue::stop_keeping() {
  const std::scoped_lock lock(mutex_);
  is_keeping_ = false;
  return std::ssize(std::exchange(waiting_, {}));
}

}  // namespace ringsum::stream

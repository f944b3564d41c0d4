// Messages through the decoders and the sorting into series, and every frame out again.
#pragma once

#include <cstdlib>

#include "ringsum/error.hpp"
#include "source/stream/series_queue.hpp"

namespace ringsum::stream {

// Takes a piece that begins with its length, in two bytes. It is a copy, so that ASan sees its end.
inline std::vector<uint8_t> take_piece(Bytes& rest) {
  const size_t stated = rest.size() < 2 ? 0 : rest[0] | rest[1] << 8;
  rest = rest.subspan(std::min<size_t>(2, rest.size()));
  const Bytes piece = rest.first(std::min(stated, rest.size()));
  rest = rest.subspan(piece.size());
  return {piece.begin(), piece.end()};
}

inline void read_frames(const Source& source, int64_t most_frames) {
  const Arrived arrived = source.wait_beyond(0, {});
  if (!arrived.is_final || arrived.frames > most_frames || !is_usable(source.shape())) std::abort();
  if (source.promised_frames().value_or(arrived.frames) != arrived.frames) std::abort();
  const int64_t pixels = source.shape().pixels();
  if (pixels > 1 << 16) return;
  if (const Mask mask = source.pixel_mask(); !mask.empty() && mask.shape != source.shape()) {
    std::abort();
  }
  source.facts({0, 1, arrived.frames});
  for (int64_t number = 0; number < arrived.frames; ++number) try {
      const EncodedFrame frame = source.open_frame(number, {});
      std::vector<uint8_t> bytes(frame.bytes->size());
      frame.bytes->read(0, bytes);
      const bool is_raw = frame.encoding == Encoding::raw;
      if (is_raw && std::ssize(bytes) != pixels * pixel_bytes(frame.format.type)) std::abort();
    } catch (const FrameError&) {
      // A flagged row.
    }
}

// The input is pieces, each a message. With `has_parts`, each of those is pieces too.
inline void fuzz_stream(Bytes input, bool has_parts) {
  constexpr int64_t most_frames = 100, buffer = 200'000;
  const Notify ignore = [](const std::string&) {};
  FeedOptions options = {{}, 2, most_frames, true, "", buffer, ignore, ignore};
  options.source.inputs = {"ipc://none"};
  SeriesQueue queue(options, 1);
  for (Clock::time_point now; !input.empty();) {
    const auto owner = std::make_shared<std::vector<std::vector<uint8_t>>>();
    const std::vector<uint8_t> message = take_piece(input);
    if (!has_parts) owner->push_back(message);
    for (Bytes rest = message; has_parts && !rest.empty();) owner->push_back(take_piece(rest));
    queue.take(std::vector<Bytes>(owner->begin(), owner->end()), owner, now);
    queue.note_silence(now += std::chrono::milliseconds(message.size() % 8 * 300));
    if (queue.counts().bytes_held > buffer) std::abort();
  }
  queue.fail("the input has ended");
  try {
    for (;;) {
      const std::optional<FedScan> scan = queue.next({});
      if (scan && scan->source) read_frames(*scan->source, most_frames);
    }
  } catch (const RunError&) {
    if (queue.counts().bytes_held != 0) std::abort();
  }
}

}  // namespace ringsum::stream

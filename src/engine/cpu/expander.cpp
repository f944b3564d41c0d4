#include "engine/cpu/expander.hpp"

namespace ringsum::cpu {

void Expander::expand(std::span<const EncodedFrame> frames) {
  while (!frames.empty()) {
    size_t count = 1;
    while (count < lanes && count < frames.size() &&
           frames[count].format.type == frames[0].format.type) {
      ++count;
    }
    expand_alike(frames.first(count));
    frames = frames.subspan(count);
  }
}

void Expander::expand_alike(std::span<const EncodedFrame> frames) {
  for (size_t lane = 0; lane < frames.size(); ++lane) decoders_[lane].start(frames[lane], pixels_);
  const size_t step = segment_pixels(frames[0].format.type);
  for (int64_t first = 0; first < pixels_; first += int64_t(step)) {
    std::array<StoredBlock, lanes> blocks{};
    for (size_t lane = 0; lane < frames.size(); ++lane) {
      SegmentDecoder& decoder = decoders_[lane];
      if (frames[lane].encoding == Encoding::raw) {
        decoder.read_values(scratch_[lane]);
      } else if (decoder.take_blocks(&blocks[lane], 1) == 0) {
        decoder.read_planes(kernel_, scratch_[lane]);
      }
    }
    std::array<size_t, lanes> written{};
    kernel_.expand_lz4_lanes(blocks.data(), step / 8, scratch_.data(), written.data());
    for (size_t lane = 0; lane < frames.size(); ++lane) {
      if (blocks[lane].bytes != nullptr)
        decoders_[lane].accept_block(scratch_[lane], written[lane]);
    }
  }
  for (SegmentDecoder& decoder : decoders_) decoder.finish();
}

}  // namespace ringsum::cpu

// The image that bins are gathered from: a few frames side by side, or one row and what goes with
// it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/buffer.hpp"
#include "engine/batch_rows.hpp"
#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/frame_lane.hpp"
#include "engine/cpu/image_weights.hpp"
#include "engine/cpu/opened_frames.hpp"
#include "engine/cpu/row_image.hpp"

namespace ringsum::cpu {

class FrameImage {
 public:
  // The lines of a row that comes with more than its values. See BinPixels for the last two.
  enum Line : uint8_t { raw_line, variance_line, frames_line, exposure_line };
  static constexpr size_t most_lines = 2 * most_record_words;

  FrameImage(const Plan& plan, const ImageWeights& weights, const Kernel& kernel);

  // That are worth handing to `decode` at once.
  size_t most_frames() const { return 2 * most_words_; }
  void start_batch() { has_met_wide_ = false; }

  // Gives each of the first few frames a line, and returns how many they are. The frames agree in
  // type and encoding. With Batch::variances it takes one.
  size_t decode(const Batch& batch, std::span<const OpenedFrame> frames);
  // For a batch that adds frames. Returns whether every frame could be read.
  bool add_up(const Batch& batch, int64_t row);

  const uint32_t* words() const { return words_.data(); }
  RecordLayout layout() const { return layout_; }

 private:
  bool decode_halves(const Batch& batch, std::span<const OpenedFrame> frames);
  void decode_floats(const Batch& batch, std::span<const OpenedFrame> frames);
  // Calls take(line, first pixel) for each frame's segment and then write(first pixel, pixels),
  // until that returns false. Returns whether it never did.
  template <class Take, class Write>
  bool for_each_segment(const Batch& batch, std::span<const OpenedFrame> frames, Take take,
                        Write write);
  void lay_out(size_t lines, bool has_halves);
  void take_variances(const Batch& batch, int64_t row, int64_t first_pixel, size_t pixels);
  void write_floats(int64_t first_pixel, size_t pixels);
  float* floats(size_t line) { return &floats_[line * (segment_bytes + bin_padding)]; }

  const Plan& plan_;
  const ImageWeights& weights_;
  const Kernel& kernel_;
  size_t most_words_ = most_record_words;
  bool has_met_wide_ = false;  // a value that no half holds
  RecordLayout layout_;
  Buffer<uint32_t> words_;
  std::vector<FrameLane> lanes_;
  Buffer<SegmentScratch> scratch_{lanes};
  Buffer<float> floats_{most_record_words * (segment_bytes + bin_padding)};  // a segment of each
  std::optional<RowImage> sum_;
};

}  // namespace ringsum::cpu

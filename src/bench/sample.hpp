// The first frames of a job, repeated for as long as a measurement needs.
#pragma once

#include <vector>

#include "run/job.hpp"

namespace ringsum {

class Sample final : public Source {
 public:
  // Reads the frames once, which leaves them in the page cache, and leaves out those that are
  // missing or damaged. The job's source outlives it. Throws InputError if none is left.
  Sample(const Job& job, const Notify& warn);

  int64_t distinct_frames() const { return std::ssize(numbers_); }
  double stored_bytes_per_frame() const { return stored_bytes_per_frame_; }
  // Whether opening a frame already reads and decodes it, as with most formats off the fast path.
  bool decodes_on_opening() const { return decodes_on_opening_; }
  // The files that hold the job's pixels, in its order.
  const std::vector<std::filesystem::path>& data_files() const { return data_files_; }

  Shape shape() const override { return source_.shape(); }
  std::optional<int64_t> promised_frames() const override;
  const std::vector<SourcePart>& parts() const override { return source_.parts(); }
  FrameOrigin origin(int64_t frame) const override { return source_.origin(number(frame)); }
  std::vector<std::filesystem::path> files() const override { return {}; }
  EncodedFrame open_frame(int64_t frame, const PixelRules& rules) const override {
    return source_.open_frame(number(frame), rules);
  }
  Mask pixel_mask() const override { return source_.pixel_mask(); }
  StatedGeometry geometry() const override { return source_.geometry(); }
  FrameValues monitor(const std::string& /*path*/) const override { return {}; }
  std::vector<FrameValues> motors_and_counters() const override { return {}; }

 private:
  int64_t number(int64_t frame) const { return numbers_[frame % distinct_frames()]; }
  void weigh_files();

  const Source& source_;
  std::vector<int64_t> numbers_;
  std::vector<std::filesystem::path> data_files_;
  double stored_bytes_per_frame_ = 0;
  bool decodes_on_opening_ = false;
};

}  // namespace ringsum

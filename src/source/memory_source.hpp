// A caller's frames as a Source.
#pragma once

#include <exception>
#include <mutex>

#include "ringsum/frames.hpp"
#include "source/files/scan.hpp"
#include "source/source.hpp"

namespace ringsum {

class MemorySource final : public Source {
 public:
  // `frames` outlives the source. Throws InputError.
  explicit MemorySource(const Frames& frames, bool use_file_mask = true, Trust trust = {});

  Shape shape() const override { return frames_.shape; }
  std::optional<int64_t> promised_frames() const override { return frames_.count; }
  const std::vector<SourcePart>& parts() const override { return parts_; }
  FrameOrigin origin(int64_t frame) const override { return {0, frame}; }
  std::vector<std::filesystem::path> files() const override { return {}; }
  EncodedFrame open_frame(int64_t frame, const PixelRules& rules) const override;
  Mask pixel_mask() const override { return mask_; }
  Image<float> pending_flat() const override;
  std::vector<GeometryChange> geometry_changes(const FrameSelection& frames) const override;
  StatedGeometry geometry() const override;
  FrameValues monitor(const std::string& path) const override;
  std::vector<FrameValues> motors_and_counters() const override { return {}; }

  // The first exception of Frames::get that ended the run, if any.
  void rethrow_callers_exception() const;

 private:
  class CallersStack;

  Frame get(int64_t frame) const;
  EncodedFrame open_stored(int64_t index, const ValidityRules& validity) const;

  const Frames& frames_;
  std::vector<SourcePart> parts_;
  std::vector<Scan> described_;  // one, if a file describes the frames
  Mask mask_;
  mutable std::mutex mutex_;
  mutable std::exception_ptr callers_exception_;
};

}  // namespace ringsum

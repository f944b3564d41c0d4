// The one implementation of Source: scans laid end to end.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "hdf5/node.hpp"
#include "source/files/prefetcher.hpp"
#include "source/files/read_ahead.hpp"
#include "source/files/scan.hpp"
#include "source/files/survey.hpp"
#include "source/source.hpp"

namespace ringsum {

// Consecutive frames that are known, before reading them, to be missing or damaged.
struct Hole {
  int64_t first_frame = 0;
  int64_t frames = 0;
  const Store* store = nullptr;
  const Fault* fault = nullptr;
};

// Frames that are off the fast path for one reason.
struct SlowPath {
  const Store* example = nullptr;
  int64_t stores = 0;
};

class Series final : public Source {
 public:
  // Throws InputError, but leaves refusal() to the caller, so that such inputs can be described.
  // `open_file` is kept open, which makes it quick to open again.
  Series(InputSurvey found, Trust trust, hdf5::Node open_file = {});
  ~Series() override;

  Shape shape() const override { return scans_.front().shape(); }
  std::optional<int64_t> promised_frames() const override { return frames_; }
  const std::vector<SourcePart>& parts() const override { return parts_; }
  FrameOrigin origin(int64_t frame) const override;
  std::vector<std::filesystem::path> files() const override;
  std::vector<std::filesystem::path> shared_files() const override;
  std::optional<uint32_t> shared_files_checksum() const override;
  EncodedFrame open_frame(int64_t frame, const PixelRules& rules) const override;
  void expect(const Upcoming& upcoming) const override { prefetcher_->expect(upcoming); }
  Mask pixel_mask() const override { return mask_; }
  Image<float> pending_flat() const override;
  StatedGeometry geometry() const override;
  FrameValues monitor(const std::string& path) const override;
  std::vector<FrameValues> motors_and_counters() const override;
  std::vector<ScanSpan> scan_spans() const override { return spans_; }
  std::vector<GeometryChange> geometry_changes(const FrameSelection& frames) const override;

  // For one of many, which leaves its buffers to the next.
  void keep_spare_buffers() { keeps_spares_ = true; }
  int64_t frames() const { return frames_; }
  const std::vector<Scan>& scans() const { return scans_; }
  // For each of parts().
  const std::vector<const Store*>& stores() const { return stores_; }
  const std::vector<Hole>& holes() const { return holes_; }
  std::vector<SlowPath> slow_paths() const;
  // Why the series cannot be integrated as it is; empty if all is well.
  std::string refusal() const;

 private:
  struct Segment {
    int64_t first_frame;
    const Scan* scan;
    const StackRange* range;
  };

  const Segment& segment_of(int64_t frame) const;
  void add_segment(const Scan& scan, const StackRange& range);
  void add_frames(const Location& location, int64_t count);
  int64_t prepare(int64_t frame) const;

  Trust trust_;
  hdf5::Node open_file_;
  bool keeps_spares_ = false;
  std::vector<Scan> scans_;
  std::vector<ScanSpan> spans_;
  std::string surveys_refusal_;
  std::vector<Segment> segments_;
  int64_t frames_ = 0;
  std::vector<SourcePart> parts_;
  std::vector<const Store*> stores_;
  std::map<std::pair<size_t, const Store*>, size_t> part_numbers_;  // by segment and store
  std::vector<Hole> holes_;
  Mask mask_;
  mutable std::optional<ReadAhead> read_ahead_;
  mutable std::optional<Prefetcher> prefetcher_;
};

void tell_of_slow_paths(const Series& series, const Notify& notify);
// Tells of them too. Throws its refusal, if it has one, as an InputError.
std::unique_ptr<Source> accepted(std::unique_ptr<Series> series, const Notify& notify);

std::string describe(const Hole& hole);
std::string describe(const SlowPath& slow_path);

}  // namespace ringsum

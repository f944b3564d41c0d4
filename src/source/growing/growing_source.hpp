// A scan whose files are still being written, as a Source.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <set>

#include "source/growing/follower.hpp"

namespace ringsum {

constexpr double usual_idle_seconds = 120;

// Keeps polls apart, and their share of a core small however many files there are.
class PollTimer {
 public:
  void begin() { start_ = PollClock::now(); }
  void end(bool has_changed, bool has_more = false);
  // Until the next poll is due. False on a stop.
  bool wait(const std::stop_token& stop) const;

 private:
  PollClock::time_point start_, next_;
};

class GrowingSource final : public Source {
 public:
  // `look_around` begins each poll, and says whether a later scan is waiting.
  GrowingSource(std::unique_ptr<Follower> follower, const ListedScan& listed,
                const FeedOptions& options, std::function<bool()> look_around);

  // Before anything else. False on a stop. Throws InputError if the scan ends without a frame.
  bool wait_for_first_frame(const std::stop_token& stop);
  const Scan& first_scan() const { return head_->scans().front(); }
  std::optional<PollClock::time_point> arrival(int64_t frame) const;

  Shape shape() const override { return head_->shape(); }
  std::optional<int64_t> promised_frames() const override { return promised_; }
  Arrived wait_beyond(int64_t frames, const std::stop_token& stop) const override;
  FrameFacts facts(const FrameSelection& frames) const override;
  FrameValues values_of(const std::string& name, const FrameSelection& frames) const override;
  void release(const FrameSelection& frames) const override;
  const std::vector<SourcePart>& parts() const override { return *parts_; }
  FrameOrigin origin(int64_t frame) const override;
  std::vector<std::filesystem::path> files() const override { return files_; }
  std::vector<std::filesystem::path> shared_files() const override { return head_->shared_files(); }
  std::optional<uint32_t> shared_files_checksum() const override {
    return head_->shared_files_checksum();
  }
  EncodedFrame open_frame(int64_t frame, const PixelRules& rules) const override;
  Mask pixel_mask() const override { return head_->pixel_mask(); }
  Image<float> pending_flat() const override { return head_->pending_flat(); }
  StatedGeometry geometry() const override { return head_->geometry(); }
  FrameValues monitor(const std::string& path) const override {
    return values_of(path, {0, 1, frames_});
  }
  std::vector<FrameValues> motors_and_counters() const override {
    return facts({0, 1, frames_}).values;
  }
  std::vector<ScanSpan> scan_spans() const override;
  std::vector<GeometryChange> geometry_changes(const FrameSelection& frames) const override;

 private:
  struct Run : Arrival {
    int64_t first_frame;
    PollClock::time_point time;
    int64_t unreleased;
  };

  void poll();
  double seconds_to_give_up(bool has_successor) const;
  void add(Arrival arrival);
  int64_t part_for(const std::filesystem::path& file, const std::string& dataset);
  void add_file(const std::filesystem::path& file);
  std::shared_ptr<Run> run_of(int64_t frame) const;  // null once it is released
  // Calls visit(run, place in the selection, place in the run) for each frame that is held.
  template <class Visit>
  void for_each_frame(const FrameSelection& frames, const Visit& visit) const;

  std::unique_ptr<Follower> follower_;
  const FeedOptions& options_;
  std::function<bool()> look_around_;
  int64_t number_;
  PollTimer timer_;
  PollClock::time_point last_change_ = PollClock::now();
  double longest_silence_ = 0;  // seconds
  std::string name_, problem_;
  bool has_told_problem_ = false, has_told_surplus_ = false;

  std::shared_ptr<const Series> head_;  // of the first frames that could be read
  std::optional<int64_t> promised_;
  int64_t frames_ = 0;
  bool has_ended_ = false;
  std::vector<GeometryChange> changes_;
  std::vector<std::filesystem::path> files_;
  std::set<std::filesystem::path> known_files_;
  std::map<std::pair<std::filesystem::path, std::string>, int64_t> part_numbers_;
  // Workers read the list, so one that is full is copied and not moved.
  std::deque<std::vector<SourcePart>> part_lists_{1};
  std::atomic<std::vector<SourcePart>*> parts_ = &part_lists_.back();

  mutable std::mutex mutex_;                              // guards what follows
  mutable std::map<int64_t, std::shared_ptr<Run>> runs_;  // by the frame after their last
  std::vector<FrameOrigin> origins_;
};

}  // namespace ringsum

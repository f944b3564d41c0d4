#include "run/joined_jobs.hpp"

#include <algorithm>
#include <deque>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// Of `starts`, the last that is not above `value`.
size_t part_holding(const std::vector<int64_t>& starts, int64_t value) {
  return std::ranges::upper_bound(starts, value) - starts.begin() - 1;
}

// The frames that the jobs take, end to end. It only opens them: each job describes its own.
class JoinedSource final : public Source {
 public:
  explicit JoinedSource(std::span<const Job* const> jobs) : jobs_(jobs) {
    for (const Job* job : jobs) starts_.push_back(starts_.back() + job->grouping.frames());
  }

  Shape shape() const override { return jobs_[0]->source->shape(); }
  std::optional<int64_t> promised_frames() const override { return starts_.back(); }
  const std::vector<SourcePart>& parts() const override { return parts_; }
  FrameOrigin origin(int64_t frame) const override { return {0, frame}; }
  std::vector<std::filesystem::path> files() const override { return {}; }
  Mask pixel_mask() const override { return {}; }
  StatedGeometry geometry() const override { return {}; }
  FrameValues monitor(const std::string& /*path*/) const override { return {}; }
  std::vector<FrameValues> motors_and_counters() const override { return {}; }

  EncodedFrame open_frame(int64_t frame, const PixelRules& rules) const override {
    const size_t part = part_holding(starts_, frame);
    return jobs_[part]->source->open_frame(jobs_[part]->number(frame - starts_[part]), rules);
  }

  void expect(const Upcoming& upcoming) const override {
    const int64_t end = upcoming.first + upcoming.taken;
    for (size_t part = part_holding(starts_, upcoming.first); starts_[part] < end; ++part) {
      const int64_t first = std::max(upcoming.first, starts_[part]);
      const int64_t own_end = std::min(end, starts_[part + 1]);
      const Job& job = *jobs_[part];
      job.source->expect({job.number(first - starts_[part]), job.step, own_end - first,
                          std::min(upcoming.waiting, starts_[part + 1] - own_end)});
    }
  }

 private:
  std::span<const Job* const> jobs_;
  std::vector<int64_t> starts_ = {0};  // of each job, and past the last
  std::vector<SourcePart> parts_{1};
};

// Only what every output stores compressed.
std::vector<bool> chunks_all_want(std::span<const JobPart> parts) {
  const bool agree = std::ranges::all_of(
      parts, [&](const JobPart& part) { return part.wanted_chunks == parts[0].wanted_chunks; });
  return agree ? parts[0].wanted_chunks : std::vector<bool>();
}

}  // namespace

Job::Job(const Source& frames, std::span<const Job* const> jobs) : Job(frames, Grouping::even(1)) {
  options_ = jobs[0]->options_;
  const int64_t frame_count = frames.promised_frames().value_or(0);
  if (jobs[0]->grouping.sums_frames()) grouping = Grouping::uneven(frame_count);
  if (jobs[0]->has_monitor()) monitor_ = std::make_unique<double[]>(frame_count);
  for (const Job* job : jobs) {
    const int64_t first = grouping.frames();
    if (has_monitor()) std::copy_n(job->monitor_.get(), job->grouping.frames(), &monitor_[first]);
    for (int64_t row = 1; row <= job->grouping.rows(); ++row) {
      grouping.extend_to(first + job->grouping.first_frame(row));
    }
  }
  capacity_ = {grouping.frames(), grouping.rows()};
  arrived_ = grouping.frames();
}

bool can_join(const OpenJob& one, const OpenJob& other) {
  return !one.merge && one.prepared == other.prepared && one.job.is_final() &&
         other.job.is_final() && one.job.grouping.sums_frames() == other.job.grouping.sums_frames();
}

Summary run_joined(Runner& runner, std::span<JobPart> parts, const Observer& observer) {
  std::vector<const Job*> jobs;
  std::vector<int64_t> first_rows = {0};
  std::deque<Tally> tallies;
  std::deque<std::atomic<bool>> has_failed(parts.size());
  std::vector<bool> done;
  for (const JobPart& part : parts) {
    jobs.push_back(&part.open->job);
    first_rows.push_back(first_rows.back() + part.open->job.grouping.rows());
    RowQueue unused;
    tallies.emplace_back(part.open->job).queue_missing(part.rows_done, unused);
    done.insert(done.end(), part.rows_done.begin(), part.rows_done.end());
  }
  const JoinedSource source(jobs);
  const Job joined(source, jobs);
  const auto write = [&](const Rows& rows, std::span<const BinSums>) {
    const int64_t end = rows.first + rows.count;
    for (size_t part = part_holding(first_rows, rows.first); first_rows[part] < end; ++part) {
      if (has_failed[part]) continue;
      Rows own = rows.slice(std::max(rows.first, first_rows[part]),
                            std::min(end, first_rows[part + 1]), joined.grouping);
      own.first -= first_rows[part];
      try {
        parts[part].write(own);
        tallies[part].count(own);
      } catch (const std::runtime_error& error) {
        has_failed[part] = true;
        tallies[part].fail(error.what());
      }
    }
  };
  RowQueue queue;
  Tally whole(joined);
  whole.queue_missing(done, queue);
  runner.run_rows(joined, *parts[0].open->prepared, queue, {write, false, chunks_all_want(parts)},
                  observer, whole);

  Summary all = whole.finish();
  for (size_t part = 0; part < parts.size(); ++part) {
    tallies[part].add_devices(all.devices, all.device_reason, all.numa_nodes);
    Summary& own = parts[part].summary = tallies[part].finish();
    if (own.error.empty() && own.frames_not_done() > 0) own.error = all.error;
  }
  return all;
}

}  // namespace ringsum

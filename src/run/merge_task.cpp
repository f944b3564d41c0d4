#include "run/merge_task.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "run/direct_engine.hpp"
#include "run/job_task.hpp"
#include "weights/build_plan.hpp"

namespace ringsum {
namespace {

// Rows that are merged side by side share their plans, but each holds its sums until it is whole.
constexpr int64_t most_open_rows = 256;
constexpr int64_t most_open_row_bytes = int64_t{128} << 20;
// Beyond this, threads build one plan together in place of one each.
constexpr int64_t most_plan_bytes = int64_t{2} << 30;
constexpr int64_t usual_batch = 16;

// A GPU of `auto` may have failed to take this plan.
size_t device_with_engine(const std::vector<DevicePool::State>& states, size_t wanted) {
  if (states[wanted].engine) return wanted;
  const auto found = std::ranges::find_if(states, [](const DevicePool::State& state) {
    return state.engine && state.device.failure.empty();
  });
  return found - states.begin();
}

}  // namespace

MergeTask::MergeTask(const Options& options, const Job& job, const MergeJob& merge, Sink& sink,
                     Tally& tally)
    : job_(job), merge_(merge), sink_(sink), tally_(tally) {
  if (merges_rows(options)) {
    std::vector<const Source*> sources;
    sources.reserve(merge.detectors.size());
    for (const auto& detector : merge.detectors) sources.push_back(detector.source.get());
    merger_.emplace(options, job, std::move(sources), *merge.detectors[0].first_plan->plan,
                    [this](const Rows& row) {
                      sink_.write(row);
                      tally_.count(row);
                    });
  }
  list_pieces(sink.rows_done());
  share_threads();
}

// A frame with no pose goes to the first plan, only to be flagged.
void MergeTask::list_row(int64_t row) {
  const int64_t first = job_.grouping.first_frame(row), end = job_.grouping.first_frame(row + 1);
  if (!merger_) {
    const auto poses = std::span(merge_.detectors[0].pose_of_frame).subspan(first, end - first);
    pieces_.push_back({0, std::max(0, std::ranges::max(poses)), row});
    return;
  }
  const size_t start = pieces_.size();
  for (int32_t detector = 0; detector < std::ssize(merge_.detectors); ++detector) {
    const std::vector<int32_t>& poses = merge_.detectors[detector].pose_of_frame;
    for (int64_t frame = first; frame < end; ++frame) {
      pieces_.push_back({detector, std::max(0, poses[frame]), frame});
    }
  }
  const std::span<Piece> own = std::span(pieces_).subspan(start);
  std::ranges::sort(own, {}, order_of);
  for (size_t leaf = 0; leaf < own.size(); ++leaf) own[leaf].leaf = int64_t(leaf);
}

void MergeTask::list_pieces(const std::vector<bool>& rows_done) {
  const int64_t row_bytes = merge_.detectors[0].first_plan->plan->bins() * sizeof(BinSums);
  const int64_t rows = job_.grouping.rows();
  const int64_t side_by_side = merger_ ? int64_t(std::bit_floor(uint64_t(std::clamp<int64_t>(
                                             most_open_row_bytes / row_bytes, 1, most_open_rows))))
                                       : rows;
  for (int64_t first = 0; first < rows; first += side_by_side) {
    const size_t start = pieces_.size();
    for (int64_t row = first; row < std::min(rows, first + side_by_side); ++row) {
      if (!rows_done[row]) list_row(row);
    }
    std::ranges::sort(std::span(pieces_).subspan(start), {}, order_of);
  }
  for (int64_t at = pieces() - 1; at >= 0; --at) {
    Piece& piece = pieces_[at];
    const bool goes_on = at + 1 < pieces() && pieces_[at + 1].detector == piece.detector &&
                         pieces_[at + 1].pose == piece.pose;
    piece.end = goes_on ? pieces_[at + 1].end : at + 1;
    if (!goes_on && piece.pose != 0) ++plans_to_build_;
  }
}

void MergeTask::share_threads() {
  int64_t plan_bytes = 1;
  for (const auto& detector : merge_.detectors) {
    plan_bytes = std::max(plan_bytes, 2 * detector.first_plan->plan->bytes());  // once sorted too
  }
  const int threads = merge_.pool->threads();
  most_plans_ = int(std::clamp<int64_t>(most_plan_bytes / plan_bytes, 1, threads));
  // Threads whose batches belong to one plan wait for it together.
  const int64_t threads_in_a_run = std::max<int64_t>(1, merge_.frames_per_plan / usual_batch);
  const int64_t at_once =
      std::min({int64_t{most_plans_}, plans_to_build_, threads / threads_in_a_run});
  threads_per_plan_ = int(threads / std::max<int64_t>(1, at_once));
  // Without a plan a pose has one thread, so there must be enough poses.
  skips_plans_ = merge_.is_direct && plans_to_build_ >= threads;
}

int64_t MergeTask::batch_rows(const Engine& engine) const {
  const MergeJob::OpenDetector& first = merge_.detectors[0];
  const Job& job = first.frames ? *first.frames : job_;
  const RowWriter writer = {{}, merge_.kind.wants_sums};
  const RowQueue none;
  return std::min(JobTask(job, *first.first_plan, none, writer, tally_).batch_rows(engine),
                  merge_.frames_per_plan / job.grouping.longest_row());
}

// No thread waits here while it uses a plan, so they cannot all wait.
MergeTask::LivePlan& MergeTask::enter_plan(int64_t piece) {
  const int64_t end = pieces_[piece].end;
  std::unique_lock lock(mutex_);
  plan_left_.wait(lock, [&] { return plans_in_use_ < most_plans_ || live_.contains(end); });
  const auto [entry, is_new] = live_.try_emplace(end);
  LivePlan& live = entry->second;
  if (is_new) {
    live.pieces_left =
        end - (std::ranges::lower_bound(pieces_, end, {}, &Piece::end) - pieces_.begin());
    plan_left_.notify_all();
  }
  if (live.users++ == 0) ++plans_in_use_;
  return live;
}

void MergeTask::leave_plan(int64_t piece, int64_t pieces_done) {
  std::shared_ptr<PreparedPlan> dropped;  // after the lock is released
  const std::scoped_lock lock(mutex_);
  const auto entry = live_.find(pieces_[piece].end);
  LivePlan& live = entry->second;
  live.pieces_left -= pieces_done;
  if (--live.users > 0) return;
  --plans_in_use_;
  plan_left_.notify_all();
  if (live.pieces_left > 0) return;
  dropped = std::move(live.prepared);
  live_.erase(entry);
}

PreparedPlan& MergeTask::prepare_plan(const Piece& piece, LivePlan& live) {
  const std::scoped_lock lock(live.building);
  if (!live.prepared) {
    auto prepared = std::make_shared<PreparedPlan>();
    prepared->plan = merge_.geometries->build(piece.detector, piece.pose, threads_per_plan_);
    prepared->loaded = merge_.pool->load(prepared->plan);
    merge_.pool->prepare(*prepared->loaded, merge_.kind);
    live.prepared = std::move(prepared);
  }
  return *live.prepared;
}

bool MergeTask::needs_no_plan(int64_t piece) const {
  const bool is_alone =
      pieces_[piece].end == piece + 1 && (piece == 0 || pieces_[piece - 1].end == piece);
  return skips_plans_ && is_alone &&
         is_one_pass(merge_.geometries->recipe(pieces_[piece].detector));
}

// Pieces of one plan whose frames follow each other.
std::optional<int64_t> MergeTask::integrate_on(HeldWorker& worker, RowRange run,
                                               PreparedPlan& prepared,
                                               const std::function<bool()>& is_abandoned) {
  const Piece& first = pieces_[run.first];
  const MergeJob::OpenDetector& detector = merge_.detectors[first.detector];
  const Job& job = detector.frames ? *detector.frames : job_;
  const auto write = [&](const Rows& rows, std::span<const BinSums> sums) {
    if (!merger_) sink_.write(rows);
    for (int64_t at = 0; at < run.count; ++at) {
      Piece& piece = pieces_[run.first + at];
      if (merger_) merger_->add(first.detector, rows, sums, at, piece.leaf);
      piece.is_done = true;
    }
  };
  const RowWriter writer = {write, merge_.kind.wants_sums,
                            merger_ ? std::vector<bool>() : sink_.wanted_chunks()};
  RowQueue to_read_ahead;
  const int64_t next = first.index + run.count;
  to_read_ahead.add(
      {next, std::min(job.grouping.rows() - next, first.end - run.first - run.count)});
  Tally of_pieces(job);  // the merger counts whole rows
  JobTask task(job, prepared, to_read_ahead, writer, merger_ ? of_pieces : tally_);
  return task.integrate({first.index, run.count}, worker, is_abandoned);
}

std::optional<int64_t> MergeTask::integrate_run(RowRange run, PreparedPlan& prepared,
                                                HeldWorker& held,
                                                const std::function<bool()>& is_abandoned) {
  if (&prepared == merge_.detectors[0].first_plan.get()) {
    return integrate_on(held, run, prepared, is_abandoned);
  }
  DevicePool& pool = *merge_.pool;
  const std::vector<DevicePool::State> states = pool.states(*prepared.loaded);
  const size_t device = device_with_engine(states, held.device);
  if (device == states.size()) throw DeviceError("no device is left for this geometry");
  HeldWorker own = pool.take_worker(*prepared.loaded, device, held.node);
  const std::optional<int64_t> frames = integrate_on(own, run, prepared, is_abandoned);
  if (frames) pool.keep_worker(*prepared.loaded, std::move(own));
  return frames;
}

// After a lost device, the range comes again with some of its pieces done.
std::optional<int64_t> MergeTask::integrate(RowRange range, HeldWorker& held,
                                            const std::function<bool()>& is_abandoned) {
  int64_t frames = 0;
  const int64_t end = range.first + range.count;
  for (int64_t first = range.first, count = 1; first < end; first += std::exchange(count, 1)) {
    const Piece& piece = pieces_[first];
    if (piece.is_done) continue;
    while (first + count < std::min(end, piece.end) && !pieces_[first + count].is_done &&
           pieces_[first + count].index == piece.index + count) {
      ++count;
    }
    const RowRange run = {first, count};
    const std::optional<int64_t> done =
        piece.pose == 0
            ? integrate_run(run, *merge_.detectors[piece.detector].first_plan, held, is_abandoned)
            : integrate_with_own_plan(run, held, is_abandoned);
    if (!done) return std::nullopt;
    frames += *done;
    pieces_done_ += count;
  }
  return frames;
}

std::optional<int64_t> MergeTask::integrate_with_own_plan(
    RowRange run, HeldWorker& held, const std::function<bool()>& is_abandoned) {
  if (needs_no_plan(run.first)) {
    const Piece& piece = pieces_[run.first];
    PreparedPlan& first_pose = *merge_.detectors[piece.detector].first_plan;
    HeldWorker planless;
    planless.worker = make_planless_worker(
        merge_.geometries->on_shared_axes(piece.detector, piece.pose), *first_pose.plan);
    try {
      return integrate_on(planless, run, first_pose, is_abandoned);
    } catch (const PlanNeeded&) {
      skips_plans_ = false;  // the next frames are likely to be the same
    }
  }
  LivePlan& live = enter_plan(run.first);
  std::optional<int64_t> frames;
  try {
    if (!is_abandoned()) {
      frames = integrate_run(run, prepare_plan(pieces_[run.first], live), held, is_abandoned);
    }
  } catch (...) {
    leave_plan(run.first, 0);
    throw;
  }
  leave_plan(run.first, frames ? run.count : 0);
  return frames;
}

// A row that merges a whole scan is counted only at its end.
Progress MergeTask::progress() const {
  Progress progress = tally_.progress();
  if (merger_ && pieces() > 0) progress.done = pieces_done_ / std::ssize(merge_.detectors);
  return progress;
}

}  // namespace ringsum

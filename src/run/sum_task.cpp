#include "run/sum_task.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "engine/batch_rows.hpp"
#include "engine/error_rules.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr int64_t frames_in_a_long_batch = 128;

// As many frames as the CPU does at once. Each piece costs 48 bytes a bin to fetch and add, so
// those of large cakes are longer.
int64_t longest_piece(const Plan& plan) {
  const auto frames = int64_t(std::bit_ceil(uint64_t(plan.bins() / 2048)));
  return std::clamp<int64_t>(frames, 16, frames_in_a_long_batch);
}

// The floor under a bin's Poisson variance is the mean w^2 of the pixels that are valid in any
// frame, which pieces tell only if they agree. It is no more than all their floors together.
constexpr double highest_floor = 1;  // as no weight is larger

bool may_be_floored(const BinSums& total, int64_t pieces) {
  return total.variance < std::min(highest_floor, double(pieces) * total.least_variance);
}

// By more than a GPU's rounding, which is large for a bin of which only a sliver is valid.
bool have_other_floors(const BinSums& one, const BinSums& other) {
  const auto [low, high] = std::minmax(one.least_variance, other.least_variance);
  return low > 0 && high - low > 1e-6 * high + 1e-10;
}

}  // namespace

bool has_pieces(const Job& job, const Plan& plan) {
  // Not is_final(), which the thread that extends the job sets before it adds the last row.
  const bool may_grow_longer = !job.capacity().is_promised && !job.grouping.is_even();
  return adds_linearly(plan) &&
         (may_grow_longer || job.grouping.longest_row() > longest_piece(plan));
}

void SumTask::OwnedRows::resize_frames(int64_t frames) {
  statuses.resize(frames);
  invalid_pixels.resize(frames);
  overloads.resize(frames);
  if (!causes.empty()) causes.resize(frames);
}

void SumTask::OwnedRows::copy_frames(const Rows& from, int64_t first_frame, int64_t frames,
                                     int64_t to) {
  for (int64_t at = first_frame; at < first_frame + frames; ++at, ++to) {
    statuses[to] = from.statuses[at];
    invalid_pixels[to] = from.invalid_pixels[at];
    overloads[to] = from.overloads[at];
    if (statuses[to] == FrameStatus::integrated) continue;
    causes.resize(statuses.size());
    causes[to] = from.causes[at];
  }
}

Rows SumTask::OwnedRows::view() const {
  return {first, count, intensity, errors, statuses, invalid_pixels, causes, overloads};
}

// Asking for the sums of a whole row sends an engine straight to the summed image.
SumTask::SumTask(const Job& job, PreparedPlan& prepared, RowQueue& rows, const RowWriter& writer,
                 Tally& tally, int threads)
    : job_(job),
      prepared_(prepared),
      rows_(rows),
      writer_(writer),
      tally_(tally),
      threads_(threads),
      queue_(rows, job.grouping, longest_piece(*prepared.plan)),
      image_writer_{std::bind_front(&SumTask::write_quotients, this), true},
      whole_rows_(job, prepared, rows, image_writer_, tally, threads) {}

// The pieces of as many rows as the engine would take whole leave no lane empty, or few of them.
int64_t SumTask::batch_rows(const Engine& engine) const {
  const Plan& plan = *prepared_.plan;
  const int64_t length = std::max<int64_t>(2, queue_.mean_row_length());
  const int64_t of_rows = length > frames_in_a_long_batch
                              ? queue_.pieces_in(frames_in_a_long_batch)
                              : engine.batch_rows(length) * queue_.pieces_in(length);
  return std::min(std::max(of_rows, engine.batch_rows(longest_piece(plan))),
                  most_batch_rows(plan, true));
}

SumTask::OpenRow& SumTask::open_row(const RowPiece& piece) {
  const std::scoped_lock lock(mutex_);
  return open_rows_.try_emplace(piece.row, piece.pieces).first->second;
}

void SumTask::close_row(int64_t row) {
  const std::scoped_lock lock(mutex_);
  open_rows_.erase(row);
}

std::optional<int64_t> SumTask::integrate(RowRange range, HeldWorker& held,
                                          const std::function<bool()>& is_abandoned) {
  if (const auto row = PieceQueue::whole_row(range)) {
    return redo_from_image(*row, held, is_abandoned);
  }
  const std::vector<RowPiece> pieces = queue_.pieces_of(range);
  const auto needed = std::ranges::find_if(
      pieces, [&](const RowPiece& piece) { return !open_row(piece).needs_image; });
  const int64_t passed_over = needed - pieces.begin();

  LentRunner runner(prepared_);
  Rows batch;
  if (needed != pieces.end()) {
    read_ahead(job_, rows_, needed->first_frame, pieces.back().end_frame);
    const std::optional<Rows> done =
        runner->run_pieces(job_, std::span(needed, pieces.end()), *held.worker, is_abandoned);
    if (!done) return std::nullopt;
    batch = *done;
  }
  try {
    OwnedRows whole;  // neighbours are written together
    for (int64_t at = 0; at < range.count; ++at) {
      const std::span<const BinSums> sums =
          at < passed_over
              ? std::span<const BinSums>()
              : note_frames(pieces[at], *runner, batch, at - passed_over, needed->first_frame);
      add(range.first + at, pieces[at], sums, whole);
    }
    write(whole);
    runner.give_back();
  } catch (const std::bad_alloc& error) {
    throw RunError(error_text(error));  // some pieces may have been added, so they are not redone
  }
  return std::ssize(batch.statuses);
}

// Returns the sums of the batch's piece `at`, or none if they are of no use.
std::span<const BinSums> SumTask::note_frames(const RowPiece& piece, const BatchRunner& runner,
                                              const Rows& batch, int64_t at, int64_t first_frame) {
  const Plan& plan = *prepared_.plan;
  const int64_t first = piece.first_frame - first_frame;
  const int64_t frames = piece.end_frame - piece.first_frame;
  OpenRow& open = open_row(piece);
  {
    const std::scoped_lock lock(open.mutex);
    open.frames.resize_frames(job_.grouping.frames_in(piece.row));
    open.frames.copy_frames(batch, first, frames,
                            piece.first_frame - job_.grouping.first_frame(piece.row));
  }
  open.frames_done += frames;
  frames_in_pieces_ += frames;
  if (frames_used(batch.statuses.subspan(first, frames), job_.options().skip_flagged) == 0)
    return {};
  // The Poisson variance of a pixel is max(its sum, 0).
  const auto is_negative = [](const FrameOutcome& outcome) {
    return outcome.status == FrameStatus::integrated && outcome.may_be_negative;
  };
  if (has_poisson_errors(plan) &&
      std::ranges::any_of(runner.outcomes().subspan(first, frames), is_negative)) {
    open.needs_image = true;
  }
  if (open.needs_image) return {};
  return runner.sums().subspan(at * plan.bins(), plan.bins());
}

// If that ends the row, it joins `whole`.
void SumTask::add(int64_t number, const RowPiece& piece, std::span<const BinSums> sums,
                  OwnedRows& whole) {
  OpenRow& open = open_row(piece);
  const auto compare_floors = [&](std::span<const BinSums> one, std::span<const BinSums> other) {
    for (size_t bin = 0; bin < one.size(); ++bin) {
      if (one[bin].variance + other[bin].variance >= highest_floor) continue;
      if (!have_other_floors(one[bin], other[bin])) continue;
      const std::scoped_lock lock(open.mutex);
      open.doubtful_floors.push_back(int64_t(bin));
    }
  };
  const std::optional<SumTree::Sums> total = open.tree.add(
      piece.place, sums, has_poisson_errors(*prepared_.plan) ? compare_floors : SumTree::Inspect());
  if (!total) return;
  queue_.forget(number - piece.place);
  const auto is_floored = [&](int64_t bin) { return may_be_floored((*total)[bin], piece.pieces); };
  if (open.needs_image || std::ranges::any_of(open.doubtful_floors, is_floored)) {
    frames_in_pieces_ -= open.frames_done;
    queue_.add_whole_row(piece.row);
    return;
  }
  if (piece.row != whole.first + whole.count) write(std::exchange(whole, {.first = piece.row}));
  append_row(open.frames, *total, piece.pieces, whole);
  close_row(piece.row);
}

void SumTask::append_row(const OwnedRows& row, const SumTree::Sums& total, int64_t pieces,
                         OwnedRows& whole) const {
  const int64_t frames = std::ssize(row.statuses), before = std::ssize(whole.statuses);
  whole.resize_frames(before + frames);
  whole.copy_frames(row.view(), 0, frames, before);
  ++whole.count;
  // Each frame of a plain sum has had an equal share of the row's exposure, flagged or not.
  const int64_t used = frames_used(row.statuses, job_.options().skip_flagged);
  const bool lacks_exposure = !job_.has_monitor() && pieces > 1 && used > 0;
  append_quotients(*prepared_.plan, used > 0 ? std::span(total) : std::span<const BinSums>(),
                   lacks_exposure ? double(frames) / double(used) : 1, whole.intensity,
                   whole.errors);
}

void SumTask::write(const OwnedRows& whole) const {
  if (whole.count > 0) store_rows(job_, whole.view(), {}, writer_, tally_);
}

// Returns how many of its frames no piece has counted.
std::optional<int64_t> SumTask::redo_from_image(int64_t row, HeldWorker& held,
                                                const std::function<bool()>& is_abandoned) {
  std::unique_lock lock(mutex_);
  const int64_t counted = open_rows_.at(row).frames_done;
  const int64_t rows_to_do = std::ssize(open_rows_) + rows_.held();
  lock.unlock();
  const auto threads = static_cast<int>(std::max<int64_t>(1, threads_ / rows_to_do));
  const std::optional<int64_t> frames =
      whole_rows_.integrate_on(threads, {row, 1}, held, is_abandoned);
  if (!frames) return std::nullopt;
  close_row(row);
  return *frames - counted;
}

void SumTask::write_quotients(const Rows& row, std::span<const BinSums> sums) const {
  std::vector<float> intensity, errors;
  append_quotients(*prepared_.plan, sums, 1, intensity, errors);
  Rows divided = row;
  divided.intensity = intensity;
  divided.errors = errors;
  writer_.write(divided, {});
}

// It stands while a row is done again.
Progress SumTask::progress() const {
  Progress progress = tally_.progress();
  progress_shown_ = std::max(progress_shown_, frames_in_pieces_ + whole_rows_.frames_opened());
  progress.done = progress_shown_;
  return progress;
}

}  // namespace ringsum

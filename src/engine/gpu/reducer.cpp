#include "engine/gpu/reducer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "engine/batch_rows.hpp"
#include "engine/bin_result.hpp"

namespace ringsum::gpu {

template <class T>
std::span<T> Reducer::mirror(uint64_t place, size_t count) const {
  if (place == 0) return {};
  return {reinterpret_cast<T*>(pinned_.pinned_bytes() + (place - sums_end_)), count};
}

void Reducer::begin(const DevicePlan& on_card, const Batch& batch, Capacity capacity) {
  on_card_ = &on_card;
  batch_ = &batch;
  capacity_ = capacity;
  rules_ = error_rules(on_card.plan, batch.kind());
  has_open_frames_ = false;
  open_row_ = -1;
  buffers_ = {on_card.memory.handle.get()};
  launch_ = {};
  launch_.plan = on_card.layout;
  launch_.reduction = reduction_layout(rules_.front(), device_.has_float64());
  lay_out_work();
  queue_.clear(work_, launch_.work.counts, batch.outcomes.size() * sizeof(FrameCounts));
  send_frame_terms();
}

// For the most rows, so that a plan's batches seldom change the layout.
void Reducer::lay_out_work() {
  const Plan& plan = on_card_->plan;
  const BatchKind kind = batch_->kind();
  const size_t values = capacity_.rows * plan.bins();
  const bool adds_images = kind.adds_frames && !on_card_->is_single_pass;
  WorkLayout& work = launch_.work;
  BufferLayout layout;
  if (on_card_->is_single_pass) {
    const size_t sums = capacity_.frames * plan.bins();
    work.raw = layout.add<Real>(sums);
    work.excess = layout.add<Real>(has_poisson_errors(plan) ? sums : 0);
    work.removed = layout.add<BinTotals>(sums);
    work.row_totals = layout.add<RowTotals>(kind.adds_frames ? values : 0);
    const bool needs_valid = kind.adds_frames && has_poisson_errors(plan);
    work.ever_valid =
        layout.add<uint32_t>(needs_valid ? capacity_.rows * parts(plan.pixels(), 32) : 0);
  }
  work.pixel_sums = layout.add<PixelSum>(adds_images ? plan.pixels() : 0);
  const size_t sums_end = layout.size();

  const size_t frames = std::bit_ceil(batch_->outcomes.size() | 255);
  work.frames = layout.add<FrameTerms>(frames);
  work.counts = layout.add<FrameCounts>(frames);
  const size_t results = layout.size();
  if (kind.wants_sums) {
    work.moments = layout.add<CardMoments>(values);
  } else {
    work.intensity = layout.add<float>(values);
    work.errors = layout.add<float>(plan.has_errors() ? values : 0);
  }
  grow(device_, pinned_, (wants_chunks(*batch_) ? results : layout.size()) - sums_end, true);

  work.overloaded = layout.add<Overload>(most_overloads);
  work.shares = layout.add<Share>(adds_images ? plan.pixels() : 0);
  work.variances = layout.add<float>(kind.has_variances ? plan.pixels() : 0);
  if (work_.size < layout.size()) sums_end_ = 0;
  grow(device_, work_, layout.size(), false);
  if (sums_end > sums_end_) queue_.clear(work_, sums_end_, sums_end - sums_end_);
  sums_end_ = sums_end;
  buffers_[work_buffer] = work_.handle.get();
}

// Only batches that need whole images pay for them.
void Reducer::lay_out_images() {
  const size_t images = on_card_->is_single_pass ? 1 : capacity_.frames;
  launch_.image_floats = size_t{parts(launch_.plan.pixels, tile_pixels)} * tile_pixels;
  BufferLayout layout;
  layout.add<float>(images * launch_.image_floats);  // from 0
  launch_.planes = layout.add<uint32_t>(launch_.plan.pixels);
  if (image_.size < layout.size()) {
    grow(device_, image_, layout.size(), false);
    queue_.clear(image_, 0, image_.size);
  }
  buffers_[image_buffer] = image_.handle.get();
}

void Reducer::send_frame_terms() {
  const auto terms = mirror<FrameTerms>(launch_.work.frames, batch_->outcomes.size());
  for (int64_t frame = 0; frame < std::ssize(terms); ++frame) {
    terms[frame] = {real(batch_->exposures[frame]), uint64_t(batch_->row_of(frame))};
  }
  queue_.write(work_, launch_.work.frames,
               mirror<uint8_t>(launch_.work.frames, terms.size_bytes()));
}

void Reducer::launch(EntryPoint entry, LaunchSize size) {
  if (size.groups > 0) queue_.launch(entry, size, buffers_, launch_);
}

void Reducer::launch_for_reductions(EntryPoint entry, int64_t rows) {
  launch_.count = rows;
  for (const ErrorRules& rules : rules_) {
    launch_.reduction = reduction_layout(rules, device_.has_float64());
    launch(entry, threads(rows * launch_.reduction.bins));
  }
}

void Reducer::add(const Upload& upload) {
  buffers_[upload_buffer] = upload.bytes;
  buffers_[index_buffer] = upload.index;
  launch_.block_tables = upload.block_tables;
  launch_.sequences = upload.sequences;

  for (Jobs left = upload.jobs; !left.empty();) {
    // One launch takes frames with default blocks and one pixel size.
    const FrameJob& first = left.front();
    const auto differs = [&](const FrameJob& other) {
      return !first.is_default || !other.is_default || other.pixel_bits != first.pixel_bits;
    };
    const Jobs alike(left.begin(), std::find_if(left.begin() + 1, left.end(), differs));
    first_job_ = upload.jobs.size() - left.size();
    launch_.blocks =
        first.is_default ? parts(launch_.plan.pixels, first.block_pixels) : first.blocks;
    left = left.subspan(on_card_->is_single_pass ? add_to_sums(alike) : add_by_bin(alike));
  }
}

void Reducer::parse(bool adds_sparse) {
  const uint64_t blocks = uint64_t{launch_.blocks} * launch_.count;
  launch_.has_sparse = adds_sparse;
  if (adds_sparse) launch(EntryPoint::add_sparse_blocks, teams(parts(blocks, team_size)));
  launch(EntryPoint::parse_blocks, threads(blocks));
}

// Names those of `jobs` that lie before `end_frame` for the next launches, and returns how many.
size_t Reducer::choose_jobs(Jobs jobs, int64_t end_frame) {
  launch_.first = first_job_;
  launch_.count = std::ranges::lower_bound(jobs, end_frame, {},
                                           [](const FrameJob& job) { return int64_t{job.frame}; }) -
                  jobs.begin();
  return launch_.count;
}

void Reducer::decode_images(const FrameJob& first) {
  if (buffers_[image_buffer] == nullptr) lay_out_images();
  parse(false);
  if (first.is_default) {
    launch(EntryPoint::decode_to_images, teams(launch_.blocks * launch_.count));
  } else {
    launch(EntryPoint::expand_blocks, teams(first.blocks));
    launch(EntryPoint::write_image, threads(parts(launch_.plan.pixels, 8)));
  }
}

// This and add_by_bin return how many of the jobs they took.
size_t Reducer::add_to_sums(Jobs jobs) {
  const FrameJob& first = jobs.front();
  if (first.frame >= launch_.first_frame + capacity_.frames) finish_frames();
  if (!std::exchange(has_open_frames_, true)) launch_.first_frame = first.frame;
  const size_t count = choose_jobs(jobs, launch_.first_frame + capacity_.frames);
  if (first.is_default) {
    // add_sparse_blocks adds a value bit by bit, and notes no valid pixels.
    const bool adds_bits =
        launch_.reduction.errors.least_pixel_variance == 0 || launch_.work.excess == 0;
    parse(adds_bits && launch_.work.ever_valid == 0 &&
          std::ranges::any_of(jobs.first(count), &FrameJob::is_sparse));
    launch(EntryPoint::decode_and_integrate, teams(launch_.blocks * count));
  } else {
    decode_images(first);
    launch(EntryPoint::integrate_image, teams(parts(launch_.plan.pixels, tile_pixels)));
  }
  return count;
}

// A row with a frame that failed gets any values, or none, and is blanked later.
void Reducer::finish_frames() {
  if (!std::exchange(has_open_frames_, false)) return;
  const int64_t frames =
      std::min(capacity_.frames, std::ssize(batch_->outcomes) - launch_.first_frame);
  if (batch_->kind().adds_frames) {
    launch_.count = frames;
    launch(EntryPoint::add_frames, threads(launch_.plan.bins));
  } else {
    launch_for_reductions(EntryPoint::finish_rows, frames);
  }
}

size_t Reducer::add_by_bin(Jobs jobs) {
  const FrameJob& first = jobs.front();
  const int64_t row = batch_->row_of(first.frame);
  const bool adds_frames = batch_->kind().adds_frames;
  if (row != open_row_) finish_summed_image();
  const int64_t end = first.frame + capacity_.frames;
  const size_t count =
      choose_jobs(jobs, adds_frames ? std::min(end, batch_->first_frame(row + 1)) : end);
  decode_images(first);
  if (adds_frames) {
    launch(EntryPoint::add_images, threads(launch_.plan.pixels));
    open_row_ = row;
  } else {
    reduce_images(row);
  }
  return count;
}

void Reducer::finish_summed_image() {
  if (open_row_ < 0) return;
  launch_.exposure = real(row_frames(*batch_, open_row_).exposure);
  launch_.first = open_row_;
  launch_.count = 1;
  launch(EntryPoint::finish_image, threads(launch_.plan.pixels));
  reduce_images(std::exchange(open_row_, -1));
}

// Rows with their own variances come one at a time.
void Reducer::reduce_images(int64_t first_row) {
  if (batch_->kind().has_variances) {
    const size_t pixels = launch_.plan.pixels;
    const float* const own = &batch_->variances[first_row * pixels];
    queue_.write(work_, launch_.work.variances,
                 {reinterpret_cast<const uint8_t*>(own), pixels * sizeof(float)});
  }
  for (size_t index = 0; index < rules_.size(); ++index) {
    launch_.reduction = reduction_layout(rules_[index], device_.has_float64());
    const uint32_t bins = launch_.reduction.bins;
    // The small bins of a cake would leave most of a large group idle.
    const bool are_large = on_card_->reduction_entries[index] / bins >= 4 * group_size;
    launch(rules_[index].percentile ? EntryPoint::filter_bins : EntryPoint::reduce_bins,
           {bins * launch_.count, are_large ? group_size : team_size});
  }
}

void Reducer::finish() {
  const WorkLayout& work = launch_.work;
  const int64_t rows = batch_->rows();
  finish_frames();
  finish_summed_image();
  if (work.ever_valid != 0) {
    launch_.count = rows;
    launch(EntryPoint::remove_never_valid, threads(rows * parts(launch_.plan.pixels, 32)));
  }
  if (work.row_totals != 0) launch_for_reductions(EntryPoint::finish_sums, rows);

  const auto fetch = [&](uint64_t place, size_t bytes) {
    if (place != 0) queue_.read(work_, place, mirror<uint8_t>(place, bytes));
  };
  const size_t values = rows * launch_.plan.bins;
  if (wants_chunks(*batch_)) {
    compressor_.compress(on_card_->plan, *batch_, capacity_.rows, work_, launch_);
  } else {
    fetch(work.intensity, values * sizeof(float));
    fetch(work.errors, values * sizeof(float));
    fetch(work.moments, values * sizeof(CardMoments));
  }
  fetch(work.counts, batch_->outcomes.size() * sizeof(FrameCounts));
  queue_.wait();
}

std::span<uint8_t> Reducer::store(std::span<uint8_t> pinned) {
  const WorkLayout& work = launch_.work;
  if (wants_chunks(*batch_)) {
    pinned = compressor_.fetch(on_card_->plan, *batch_, work_, work, pinned);
  } else if (batch_->kind().wants_sums) {
    store_sums();
  } else {
    for (const auto& [place, out] :
         {std::pair(work.intensity, batch_->intensity), std::pair(work.errors, batch_->errors)}) {
      std::ranges::copy(mirror<float>(place, out.size()), out.begin());
    }
  }
  const auto counts = mirror<FrameCounts>(work.counts, batch_->outcomes.size());
  for (size_t frame = 0; frame < counts.size(); ++frame) {
    FrameOutcome& outcome = batch_->outcomes[frame];
    outcome.invalid_pixels = counts[frame].invalid_pixels;
    outcome.may_be_negative = counts[frame].has_negative != 0;
    if (counts[frame].damage != 0) record_failure(outcome, damaged_block(~counts[frame].damage));
  }
  store_overloads(counts);
  return pinned;
}

void Reducer::store_sums() {
  const auto found = mirror<CardMoments>(launch_.work.moments, batch_->sums.size());
  const auto number = [float64 = device_.has_float64()](Real value) {
    return from_real(value, float64);
  };
  for (int64_t row = 0; row < batch_->rows(); ++row) {
    // A single pass has applied each frame's already.
    const double exposure = on_card_->is_single_pass ? 1 : row_frames(*batch_, row).exposure;
    for (const ErrorRules& rules : rules_) {
      for (int64_t bin = rules.first_bin; bin < rules.end_bin; ++bin) {
        const int64_t at = row * launch_.plan.bins + bin;
        std::array<double, moments_count> kept{};
        std::ranges::transform(found[at].moments, kept.begin(), number);
        batch_->sums[at] = to_bin_sums({std::bit_cast<Moments>(kept), number(found[at].variance)},
                                       rules, exposure);
      }
    }
  }
}

void Reducer::store_overloads(std::span<const FrameCounts> counts) {
  static_assert(most_overloads_of_frame == most_listed_overloads);
  const std::span<FrameOutcome> outcomes = batch_->outcomes;
  bool is_list_wanted = false;
  for (size_t frame = 0; frame < counts.size(); ++frame) {
    const int64_t count = counts[frame].overloads;
    outcomes[frame].overloads = count;
    is_list_wanted |= fewest_harmful_overloads <= count && count <= most_listed_overloads;
  }
  if (!is_list_wanted) return;
  std::vector<Overload> listed(std::min<uint32_t>(counts[0].listed, most_overloads));
  queue_.read(work_, launch_.work.overloaded,
              {reinterpret_cast<uint8_t*>(listed.data()), listed.size() * sizeof(Overload)});
  queue_.wait();
  for (const Overload one : listed) outcomes[one.frame].overloaded.push_back(one.pixel);
}

}  // namespace ringsum::gpu

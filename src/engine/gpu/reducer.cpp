#include "engine/gpu/reducer.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "engine/batch_rows.hpp"
#include "engine/bin_result.hpp"

namespace ringsum::gpu {
namespace {

enum BufferNumber { plan_buffer, upload_buffer, index_buffer, work_buffer, image_buffer };

uint32_t parts(uint64_t items, uint64_t in_each) { return (items + in_each - 1) / in_each; }
LaunchSize threads(uint64_t count) { return {parts(count, group_size), group_size}; }
LaunchSize teams(uint32_t count) { return {count, team_size}; }

}  // namespace

template <class T>
std::span<T> Reducer::mirror(uint64_t place, size_t count) const {
  if (place == 0) return {};
  return {reinterpret_cast<T*>(pinned_.pinned_bytes() + (place - sums_end_)), count};
}

void Reducer::begin(const DevicePlan& on_card, const Batch& batch, int64_t most_rows) {
  on_card_ = &on_card;
  batch_ = &batch;
  rules_ = error_rules(on_card.plan, batch.kind());
  rows_reduced_ = 0;
  buffers_ = {on_card.memory.handle.get()};
  launch_ = {};
  launch_.plan = on_card.layout;
  launch_.reduction = reduction_layout(rules_.front(), device_.has_float64());
  lay_out_work(most_rows);
  if (!on_card.is_single_pass) lay_out_image();
  queue_.clear(work_, launch_.work.counts, batch.outcomes.size() * sizeof(FrameCounts));
}

// For the most rows, so that a plan's batches seldom change the layout.
void Reducer::lay_out_work(int64_t most_rows) {
  const Plan& plan = on_card_->plan;
  const BatchKind kind = batch_->kind();
  const size_t values = most_rows * plan.bins();
  WorkLayout& work = launch_.work;
  BufferLayout layout;
  if (on_card_->is_single_pass) {
    work.raw = layout.add<Real>(values);
    work.excess = layout.add<Real>(has_poisson_errors(plan) ? values : 0);
    work.removed = layout.add<BinTotals>(values);
  }
  work.pixel_sums = layout.add<PixelSum>(kind.adds_frames ? plan.pixels() : 0);
  const size_t sums_end = layout.size();

  if (kind.wants_sums) {
    work.moments = layout.add<CardMoments>(values);
  } else {
    work.intensity = layout.add<float>(values);
    work.errors = layout.add<float>(plan.has_errors() ? values : 0);
  }
  work.exposures = layout.add<Real>(most_rows);
  work.counts = layout.add<FrameCounts>(std::bit_ceil(batch_->outcomes.size() | 255));
  grow(pinned_, layout.size() - sums_end, true);

  work.overloaded = layout.add<Overload>(most_overloads);
  work.shares = layout.add<Share>(kind.adds_frames ? plan.pixels() : 0);
  work.variances = layout.add<float>(kind.has_variances ? plan.pixels() : 0);
  work.gathered = layout.add<float>(on_card_->entries);
  if (work_.size < layout.size()) sums_end_ = 0;
  grow(work_, layout.size(), false);
  if (sums_end > sums_end_) queue_.clear(work_, sums_end_, sums_end - sums_end_);
  sums_end_ = sums_end;
  buffers_[work_buffer] = work_.handle.get();
}

// Only batches that need whole images pay for them.
void Reducer::lay_out_image() {
  BufferLayout layout;
  layout.add<float>(launch_.plan.pixels);  // from 0, and written 8 at a time
  launch_.planes = layout.add<uint32_t>(launch_.plan.pixels);
  if (image_.size < layout.size()) {
    grow(image_, layout.size(), false);
    queue_.clear(image_, 0, image_.size);
  }
  buffers_[image_buffer] = image_.handle.get();
}

// No queued work uses the old buffer: the last batch has ended, and this one has not named it yet.
void Reducer::grow(Memory& memory, size_t bytes, bool is_pinned) {
  if (memory.size >= bytes) return;
  memory = {};  // first, so that both need not fit
  memory = is_pinned ? device_.pin(bytes) : device_.allocate(bytes);
}

void Reducer::launch(EntryPoint entry, LaunchSize size) {
  if (size.groups > 0) queue_.launch(entry, size, buffers_, launch_);
}

void Reducer::add(const Upload& upload) {
  buffers_[upload_buffer] = upload.bytes;
  buffers_[index_buffer] = upload.index;
  launch_.block_tables = upload.block_tables;
  launch_.sequences = upload.sequences;
  parse(upload.jobs);

  for (auto job = upload.jobs.begin(); job != upload.jobs.end(); job += launch_.count) {
    if (!on_card_->is_single_pass) reduce_rows_before(batch_->row_of(job->frame));
    launch_.first = job - upload.jobs.begin();
    launch_.count = 1;
    if (job->is_fused) {
      const auto differs = [&](const FrameJob& other) {
        return !other.is_fused || other.pixel_bits != job->pixel_bits;
      };
      launch_.count = std::find_if(job, upload.jobs.end(), differs) - job;
      launch_.blocks = parts(launch_.plan.pixels, job->block_pixels);
      launch(EntryPoint::decode_and_integrate, teams(launch_.blocks * launch_.count));
      continue;
    }
    decode_image(*job);
    if (on_card_->is_single_pass) {
      launch(EntryPoint::integrate_image, teams(parts(launch_.plan.pixels, tile_pixels)));
    } else if (batch_->kind().adds_frames) {
      launch_.exposure = real(batch_->exposures[job->frame]);
      launch(EntryPoint::add_image, threads(launch_.plan.pixels));
    }
  }
}

void Reducer::parse(std::span<const FrameJob> jobs) {
  launch_.first = 0;
  launch_.count = jobs.size();
  launch_.blocks = std::ranges::max(jobs, {}, &FrameJob::blocks).blocks;
  launch(EntryPoint::parse_blocks, threads(uint64_t{launch_.blocks} * launch_.count));
}

void Reducer::decode_image(const FrameJob& job) {
  if (buffers_[image_buffer] == nullptr) lay_out_image();
  launch(EntryPoint::expand_blocks, teams(job.blocks));
  launch(EntryPoint::write_image, threads(parts(launch_.plan.pixels, 8)));
}

// A row whose frame failed is reduced from whatever the image holds, and blanked later.
void Reducer::reduce_rows_before(int64_t end) {
  const size_t pixels = launch_.plan.pixels;
  for (; rows_reduced_ < end; ++rows_reduced_) {
    launch_.exposure = real(row_frames(*batch_, rows_reduced_).exposure);
    launch_.first = rows_reduced_;
    launch_.count = on_card_->entries;
    if (batch_->kind().adds_frames) launch(EntryPoint::finish_sum, threads(pixels));
    if (batch_->kind().has_variances) {
      const float* const own = &batch_->variances[rows_reduced_ * pixels];
      queue_.write(work_, launch_.work.variances,
                   {reinterpret_cast<const uint8_t*>(own), pixels * sizeof(float)});
    }
    launch(EntryPoint::gather_bins, threads(on_card_->entries));
    for (size_t index = 0; index < rules_.size(); ++index) {
      launch_.reduction = reduction_layout(rules_[index], device_.has_float64());
      const uint32_t bins = launch_.reduction.bins;
      // The small bins of a cake would leave most of a large group idle.
      const bool are_large = on_card_->reduction_entries[index] / bins >= 4 * group_size;
      launch(rules_[index].percentile ? EntryPoint::filter_bins : EntryPoint::reduce_bins,
             {bins, are_large ? group_size : team_size});
    }
  }
}

void Reducer::finish() {
  const WorkLayout& work = launch_.work;
  const size_t rows = batch_->rows();
  if (on_card_->is_single_pass) {
    std::ranges::transform(batch_->exposures, mirror<Real>(work.exposures, rows).begin(),
                           [&](double exposure) { return real(exposure); });
    queue_.write(work_, work.exposures, mirror<uint8_t>(work.exposures, rows * sizeof(Real)));
    launch_.count = rows;
    for (const ErrorRules& rules : rules_) {
      launch_.reduction = reduction_layout(rules, device_.has_float64());
      launch(EntryPoint::finish_rows, threads(rows * launch_.reduction.bins));
    }
  } else {
    reduce_rows_before(batch_->rows());
  }

  const auto fetch = [&](uint64_t place, size_t bytes) {
    if (place != 0) queue_.read(work_, place, mirror<uint8_t>(place, bytes));
  };
  const size_t values = rows * launch_.plan.bins;
  fetch(work.intensity, values * sizeof(float));
  fetch(work.errors, values * sizeof(float));
  fetch(work.moments, values * sizeof(CardMoments));
  fetch(work.counts, batch_->outcomes.size() * sizeof(FrameCounts));
  queue_.wait();
}

void Reducer::store() {
  const WorkLayout& work = launch_.work;
  if (batch_->kind().wants_sums) {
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
    if (counts[frame].damage != 0) record_failure(outcome, damaged_block(~counts[frame].damage));
  }
  store_overloads(counts);
}

void Reducer::store_sums() {
  const auto found = mirror<CardMoments>(launch_.work.moments, batch_->sums.size());
  const auto number = [float64 = device_.has_float64()](Real value) {
    return from_real(value, float64);
  };
  for (int64_t row = 0; row < batch_->rows(); ++row) {
    const double exposure = row_frames(*batch_, row).exposure;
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

#include "engine/gpu/reducer.hpp"

#include <algorithm>
#include <numeric>

#include "engine/batch_rows.hpp"
#include "engine/bin_result.hpp"
#include "engine/share.hpp"

namespace ringsum::gpu {
namespace {

enum BufferNumber { plan_buffer, upload_buffer, index_buffer, work_buffer, image_buffer };

uint32_t parts(uint64_t items, uint64_t in_each) { return (items + in_each - 1) / in_each; }
Grid threads(uint64_t count) { return {parts(count, group_size), group_size}; }
Grid teams(uint32_t count) { return {count, team_size}; }

}  // namespace

Reducer::Reducer(const Plan& plan, const DevicePlan& on_card, Queue& queue, int64_t most_rows)
    : on_card_(on_card),
      queue_(queue),
      single_pass_(is_single_pass(plan.recipe)),
      frames_per_row_(plan.recipe.frames_per_row) {
  const ErrorModel errors = plan.recipe.statistics.errors;
  const size_t values = most_rows * plan.bins();
  WorkLayout& work = launch_.work;
  Places places;
  work.intensity = places.add<float>(values);
  work.errors = places.add<float>(errors == ErrorModel::none ? 0 : values);
  work.tallies = places.add<FrameTally>(most_rows * frames_per_row_);
  work.exposures = places.add<Real>(most_rows);
  pinned_ = on_card.device.pin(places.size());
  work.overloaded = places.add<Overload>(most_overloads);
  if (single_pass_) {
    work.raw = places.add<Real>(values);
    work.excess = places.add<Real>(reports_poisson(errors) ? values : 0);
    work.removed = places.add<BinTotals>(values);
  }
  if (frames_per_row_ > 1) {
    work.pixel_sums = places.add<PixelSum>(plan.pixels());
    work.shares = places.add<Share>(plan.pixels());
  }
  work.gathered = places.add<float>(on_card.entries);
  work_ = on_card.device.allocate(places.size());
  launch_.plan = on_card.layout;
  buffers_[plan_buffer] = on_card.memory.handle.get();
  buffers_[work_buffer] = work_.handle.get();
  if (!single_pass_) allocate_image();
  queue_.clear(work_, 0, work_.size);
}

// Only runs that need whole images pay for them.
void Reducer::allocate_image() {
  Places places;
  places.add<float>(launch_.plan.pixels);  // from 0, and written 8 at a time
  launch_.planes = places.add<uint32_t>(launch_.plan.pixels);
  image_ = on_card_.device.allocate(places.size());
  queue_.clear(image_, 0, image_.size);
  buffers_[image_buffer] = image_.handle.get();
}

void Reducer::launch(Kernel kernel, Grid grid) {
  if (grid.groups > 0) queue_.launch(kernel, grid, buffers_, launch_);
}

void Reducer::begin(std::span<const double> exposures) {
  queue_.clear(work_, launch_.work.tallies, exposures.size() * sizeof(FrameTally));
  exposures_ = exposures;
  rows_reduced_ = 0;
}

void Reducer::add(const Upload& upload) {
  buffers_[upload_buffer] = upload.bytes;
  buffers_[index_buffer] = upload.index;
  launch_.block_tables = upload.block_tables;
  launch_.sequences = upload.sequences;
  parse(upload.jobs);

  for (auto job = upload.jobs.begin(); job != upload.jobs.end(); job += launch_.count) {
    if (!single_pass_) reduce_rows_before(job->frame / frames_per_row_);
    launch_.first = job - upload.jobs.begin();
    launch_.count = 1;
    if (job->is_fused) {
      const auto differs = [&](const FrameJob& other) {
        return !other.is_fused || other.pixel_bits != job->pixel_bits;
      };
      launch_.count = std::find_if(job, upload.jobs.end(), differs) - job;
      launch_.blocks = parts(launch_.plan.pixels, job->block_pixels);
      launch(Kernel::decode_and_integrate, teams(launch_.blocks * launch_.count));
      continue;
    }
    decode_image(*job);
    if (single_pass_) {
      launch(Kernel::integrate_image, teams(parts(launch_.plan.pixels, tile_pixels)));
    } else if (frames_per_row_ > 1) {
      launch_.exposure = real(exposures_[job->frame]);
      launch(Kernel::add_image, threads(launch_.plan.pixels));
    }
  }
}

void Reducer::parse(std::span<const FrameJob> jobs) {
  launch_.first = 0;
  launch_.count = jobs.size();
  launch_.blocks = std::ranges::max(jobs, {}, &FrameJob::blocks).blocks;
  launch(Kernel::parse_blocks, threads(uint64_t{launch_.blocks} * launch_.count));
}

void Reducer::decode_image(const FrameJob& job) {
  if (!image_.handle) allocate_image();
  launch(Kernel::expand_blocks, teams(job.blocks));
  launch(Kernel::write_image, threads(parts(launch_.plan.pixels, 8)));
}

// A row whose frame failed is reduced from whatever the image holds, and blanked later.
void Reducer::reduce_rows_before(int64_t end) {
  const uint32_t bins = launch_.plan.bins;
  // The small bins of a cake would leave most of a large group idle.
  const Grid each_bin = {bins, on_card_.entries / bins >= 4 * group_size ? group_size : team_size};
  for (; rows_reduced_ < end; ++rows_reduced_) {
    const auto rest = exposures_.subspan(rows_reduced_ * frames_per_row_);
    const auto own = rest.first(std::min(std::ssize(rest), frames_per_row_));
    launch_.exposure = real(std::accumulate(own.begin(), own.end(), 0.0));
    launch_.first = rows_reduced_;
    launch_.count = on_card_.entries;
    if (frames_per_row_ > 1) launch(Kernel::finish_sum, threads(launch_.plan.pixels));
    launch(Kernel::gather_bins, threads(on_card_.entries));
    launch(launch_.plan.has_percentile ? Kernel::filter_bins : Kernel::reduce_bins, each_bin);
  }
}

Reduced Reducer::finish() {
  const WorkLayout& work = launch_.work;
  const uint32_t rows = parts(exposures_.size(), frames_per_row_);
  const size_t values = size_t{rows} * launch_.plan.bins;
  uint8_t* const mirror = pinned_.pinned_bytes();
  if (single_pass_) {
    std::ranges::transform(exposures_, reinterpret_cast<Real*>(mirror + work.exposures),
                           [&](double exposure) { return real(exposure); });
    queue_.write(work_, work.exposures, {mirror + work.exposures, rows * sizeof(Real)});
    launch_.count = rows;
    launch(Kernel::finish_rows, threads(values));
  } else {
    reduce_rows_before(rows);
  }

  const auto fetch = [&]<class T>(uint64_t place, size_t count, T /*kind*/) {
    if (place == 0) return std::span<const T>();
    queue_.read(work_, place, {mirror + place, count * sizeof(T)});
    return std::span(reinterpret_cast<const T*>(mirror + place), count);
  };
  const Reduced reduced = {fetch(work.intensity, values, float{}),
                           fetch(work.errors, values, float{}),
                           fetch(work.tallies, exposures_.size(), FrameTally{})};
  queue_.wait();
  return reduced;
}

void Reducer::report_overloads(std::span<const FrameTally> tallies,
                               std::span<FrameOutcome> outcomes) {
  static_assert(most_overloads_of_frame == most_listed_overloads);
  bool is_list_wanted = false;
  for (size_t frame = 0; frame < tallies.size(); ++frame) {
    const int64_t count = tallies[frame].overloads;
    outcomes[frame].overloads = count;
    is_list_wanted |= fewest_harmful_overloads <= count && count <= most_listed_overloads;
  }
  if (!is_list_wanted) return;
  std::vector<Overload> listed(std::min<uint32_t>(tallies[0].listed, most_overloads));
  queue_.read(work_, launch_.work.overloaded,
              {reinterpret_cast<uint8_t*>(listed.data()), listed.size() * sizeof(Overload)});
  queue_.wait();
  for (const Overload one : listed) outcomes[one.frame].overloaded.push_back(one.pixel);
}

}  // namespace ringsum::gpu

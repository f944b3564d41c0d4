#include "engine/cuda/cuda_worker.hpp"

#include <algorithm>
#include <optional>
#include <vector>

#include "engine/batch_rows.hpp"
#include "engine/bin_result.hpp"
#include "engine/cuda/runtime.hpp"
#include "engine/cuda/uploader.hpp"
#include "engine/damage.hpp"

namespace ringsum::cuda {
namespace {

bool is_fused(const FrameJob& job) {
  return uint64_t{job.block_pixels} * pixel_bytes(job.validity.type) == default_block_bytes;
}

// Everything is queued on one stream, which the worker waits for once for each batch. The card
// overlaps the copies and kernels of different workers.
class CudaWorker final : public Worker {
 public:
  CudaWorker(const Plan& plan, const PlanView& view, int64_t rows_at_once)
      : plan_(plan),
        view_(view),
        rows_at_once_(rows_at_once),
        single_pass_(is_single_pass(plan.recipe)),
        uploader_(plan.pixels(), stream()) {
    const size_t values = rows_at_once * plan.bins();
    const size_t arrays = view.errors == ErrorModel::none ? 1 : 2;
    results_ = device_array<float>(arrays * values);
    results_on_host_ = pinned_array<float>(arrays * values);
    if (single_pass_) {
      raw_ = zeroed_device_array<double>(values, stream());
      excess_ = zeroed_device_array<double>(reports_poisson(view.errors) ? values : 0, stream());
      removed_ = zeroed_device_array<BinConstants>(values, stream());
      exposures_ = device_array<double>(rows_at_once);
    } else {
      gathered_ = device_array<float>(view.entries);
    }
    if (plan.recipe.frames_per_row > 1) {
      pixel_sums_ = zeroed_device_array<PixelSum>(plan.pixels(), stream());
      shares_ = device_array<Share>(plan.pixels());
    }
  }

  // The card may still be reading the pinned buffers if a batch ended in an exception.
  ~CudaWorker() override { cudaStreamSynchronize(stream()); }

  void integrate(const Batch& batch) override {
    const int64_t rows = row_count(plan_, batch);
    for (int64_t first = 0; first < rows; first += rows_at_once_) {
      integrate_rows(batch, first, std::min(rows, first + rows_at_once_));
    }
    blank_failed_rows(plan_, batch);
  }

 private:
  cudaStream_t stream() const { return stream_.get(); }

  SumsView sums() const { return {raw_.get(), excess_.get(), removed_.get(), tallies_.get()}; }

  // Intensities come first, and then errors, for the `rows` rows in hand.
  RowOutput output(int64_t row, int64_t rows) const {
    float* const intensity = &results_[row * plan_.bins()];
    return {intensity,
            view_.errors == ErrorModel::none ? nullptr : intensity + rows * plan_.bins()};
  }

  void integrate_rows(const Batch& batch, int64_t first_row, int64_t end_row) {
    const int64_t rows = end_row - first_row;
    const int64_t first_frame = row_frames(plan_, batch, first_row).first;
    const int64_t frames = row_frames(plan_, batch, end_row - 1).end - first_frame;
    clear_tallies(frames);
    for (int64_t row = first_row; row < end_row; ++row) {
      const RowFrames own = row_frames(plan_, batch, row);
      for (int64_t frame = own.first; frame < own.end; ++frame) {
        add_frame(batch, frame, frame - first_frame);
      }
      if (!single_pass_) reduce_row(own.exposure, output(row - first_row, rows));
    }
    if (single_pass_) {
      integrate_waiting();
      copy_async(exposures_.get(), &batch.exposures[first_frame], frames, stream());
      launch_finish(view_, sums(), exposures_.get(), int(rows), output(0, rows), stream());
    }
    collect(batch, first_row, rows, batch.outcomes.subspan(first_frame, frames));
  }

  void clear_tallies(int64_t frames) {
    if (frames > tally_capacity_) {
      tally_capacity_ = std::max(frames, rows_at_once_);
      tallies_ = device_array<FrameTally>(tally_capacity_);
      tallies_on_host_ = pinned_array<FrameTally>(tally_capacity_);
    }
    check(cudaMemsetAsync(tallies_.get(), 0, frames * sizeof(FrameTally), stream()),
          "clearing tallies");
  }

  void add_frame(const Batch& batch, int64_t index, uint32_t place) {
    const std::optional<EncodedFrame> frame = open_frame(plan_, batch, index);
    if (!frame) return;
    if (format_ != frame->format) {
      integrate_waiting();  // a launch takes one pixel size
      format_ = frame->format;
      validity_ = make_validity(plan_.recipe, frame->format);
    }
    if (!uploader_.has_room(*frame)) integrate_waiting();
    try {
      uploader_.add(*frame, validity_, place);
    } catch (const FrameError& error) {
      record_failure(batch.outcomes[index], error);
      return;
    }
    if (single_pass_) return;
    const Upload upload = uploader_.send();
    decode(upload, upload.jobs[0]);
    if (pixel_sums_) {
      launch_add_image(view_, image(), batch.exposures[index], pixel_sums_.get(), stream());
    }
  }

  void integrate_waiting() {
    if (uploader_.waiting().empty()) return;
    const Upload upload = uploader_.send();
    for (auto job = upload.jobs.begin(); job != upload.jobs.end();) {
      const auto end = std::find_if_not(job, upload.jobs.end(), is_fused);
      if (end != job) {
        launch_fused(view_, upload.bytes, upload.jobs_on_card + (job - upload.jobs.begin()),
                     int(end - job), pixel_bytes(job->validity.type), sums(), stream());
        job = end;
      } else {
        decode(upload, *job);
        launch_integrate_image(view_, image(), job++->frame, sums(), stream());
      }
    }
  }

  // Only runs that need whole images pay for them.
  float* image() {
    if (!image_) {
      image_ = zeroed_device_array<float>(plan_.pixels() + 8, stream());  // written 8 at a time
      planes_ = device_array<uint8_t>(plan_.pixels() * sizeof(uint32_t));
    }
    return image_.get();
  }

  void decode(const Upload& upload, const FrameJob& job) {
    float* const out = image();
    launch_decode(view_, upload.bytes, job, planes_.get(), out, &tallies_[job.frame], stream());
  }

  void reduce_row(double exposure, RowOutput out) {
    if (pixel_sums_) {
      launch_finish_sum(view_, pixel_sums_.get(), exposure, image(), shares_.get(), stream());
    }
    launch_reduce_bins(view_, image(), shares_.get(), exposure, gathered_.get(), out, stream());
  }

  void collect(const Batch& batch, int64_t first_row, int64_t rows,
               std::span<FrameOutcome> outcomes) {
    const int64_t values = rows * plan_.bins();
    copy_async(results_on_host_.get(), results_.get(), batch.errors.empty() ? values : 2 * values,
               stream());
    copy_async(tallies_on_host_.get(), tallies_.get(), outcomes.size(), stream());
    check(cudaEventRecord(done_.get(), stream()), "recording an event");
    check(cudaEventSynchronize(done_.get()), "integrating on the GPU");

    std::copy_n(&results_on_host_[0], values, &batch.intensity[first_row * plan_.bins()]);
    if (!batch.errors.empty()) {
      std::copy_n(&results_on_host_[values], values, &batch.errors[first_row * plan_.bins()]);
    }
    for (size_t frame = 0; frame < outcomes.size(); ++frame) {
      const FrameTally tally = tallies_on_host_[frame];
      outcomes[frame].invalid_pixels = tally.invalid_pixels;
      if (tally.damage != 0) record_failure(outcomes[frame], damaged_block(~tally.damage));
    }
  }

  const Plan& plan_;
  const PlanView& view_;
  const int64_t rows_at_once_;
  const bool single_pass_;
  Stream stream_ = make_stream();
  Event done_ = make_event();
  Uploader uploader_;
  std::optional<PixelFormat> format_;
  Validity validity_;

  DeviceArray<double> raw_;
  DeviceArray<double> excess_;
  DeviceArray<BinConstants> removed_;
  DeviceArray<double> exposures_;

  DeviceArray<uint8_t> planes_;
  DeviceArray<float> image_;
  DeviceArray<PixelSum> pixel_sums_;
  DeviceArray<Share> shares_;
  DeviceArray<float> gathered_;

  int64_t tally_capacity_ = 0;
  DeviceArray<FrameTally> tallies_;
  PinnedArray<FrameTally> tallies_on_host_;
  DeviceArray<float> results_;
  PinnedArray<float> results_on_host_;
};

}  // namespace

std::unique_ptr<Worker> make_worker(const Plan& plan, const PlanView& view, int64_t rows_at_once) {
  return std::make_unique<CudaWorker>(plan, view, rows_at_once);
}

}  // namespace ringsum::cuda

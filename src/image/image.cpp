#include "image/image.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "common/cores.hpp"
#include "geometry/spline.hpp"
#include "image/hot_pixels.hpp"
#include "image/image_output.hpp"
#include "options/check.hpp"
#include "run/file_job.hpp"
#include "run/load_recipe.hpp"
#include "run/protect_inputs.hpp"
#include "run/tally.hpp"
#include "source/memory_source.hpp"

namespace ringsum {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::string_view options_of_images[] = {
    "output",    "overwrite", "poni",   "recursive",      "camera", "scans",
    "channel",   "frames",    "trust",  "no-file-mask",   "dummy",  "valid-range",
    "overloads", "threads",   "kernel", "dummy-tolerance"};
constexpr std::string_view options_of_rings[] = {
    "flip-rows", "bins", "mask",       "flip-mask",      "invert-mask",  "no-detector-gaps",
    "dark",      "flat", "absorption", "no-solid-angle", "polarization", "polarization-offset"};

void check_request(const Options& options, const ImageRequest& request) {
  if (request.stat && request.hot) throw InputError("choose --stat or --hot");
  if (request.hot && !(*request.hot > 0 && std::isfinite(*request.hot))) {
    throw InputError("--hot must be a number above 0");
  }
  for_each_option([&](const Option& option) {
    if (!option.is_set(options)) return;
    if (!applies_to_images(option)) throw InputError(option.flag() + " does not apply to an image");
    if (!request.hot && std::ranges::count(options_of_rings, option.name) > 0) {
      throw InputError(option.flag() +
                       " needs --hot: an image holds the pixels as they are stored");
    }
  });
  check_settings(options);
}

void protect_files_read(const Options& options, const Source& source) {
  const std::vector<std::filesystem::path> of_frames = source.files();
  std::vector<std::string> files(of_frames.begin(), of_frames.end());
  if (const Geometry* geometry = options.geometry.get()) {
    if (geometry->detector.file) files.push_back(geometry->detector.file->path);
    if (geometry->detector.spline) files.push_back(geometry->detector.spline->path);
  }
  protect_inputs(options, files, {options.output});
}

// An image needs no geometry, but the detector in one may say which values are flags.
PixelRules rules_of_image(const Options& options) {
  PixelRules rules;
  if (options.dummy) rules.dummy = {*options.dummy, options.dummy_tolerance};
  rules.flags_invalid_pixels = options.geometry && options.geometry->detector.flags_invalid_pixels;
  rules.keep_overloads = options.overloads == Overloads::keep;
  if (options.valid_range) {
    rules.valid_from = options.valid_range->low;
    rules.valid_to = options.valid_range->high;
  }
  return options.geometry ? within_limits(options.geometry->detector, rules) : rules;
}

PixelJob pixel_job(const Options& options, const Job& job, const PixelRules& rules,
                   const Observer& observer) {
  const int64_t frames = job.grouping.frames();
  const auto open = [&job, rules, frames](int64_t frame) {
    constexpr int64_t together = 16;
    if (frame % together == 0) {
      const int64_t taken = std::min(together, frames - frame);
      job.source->expect({job.number(frame), job.step, taken, frames - frame - taken});
    }
    return job.source->open_frame(job.number(frame), rules);
  };
  auto progress = [&observer, frames, told = Clock::time_point()](int64_t done) mutable {
    if (observer.stopped()) throw RunError("interrupted; no image was written");
    if (!observer.progress || Clock::now() - told < std::chrono::milliseconds(100)) return;
    told = Clock::now();
    observer.progress({done, frames});
  };
  return {.shape = job.source->shape(),
          .frames = frames,
          .open_frame = open,
          .rules = rules,
          .kernel = options.kernel,
          .threads = options.threads > 0 ? options.threads : allowed_cores(),
          .progress = progress};
}

Summary summary_of(const Job& job, const std::map<int64_t, FrameOutcome>& failures) {
  Tally tally(job);
  for (const auto& [frame, outcome] : failures) {
    tally.count({.first = frame,
                 .count = 1,
                 .intensity = {},
                 .errors = {},
                 .statuses = {&outcome.status, 1},
                 .invalid_pixels = {},
                 .causes = {&outcome.cause, 1}});
  }
  Summary summary = tally.finish();
  summary.frames_ok = summary.frames - summary.frames_failed;
  summary.rows = 1;
  summary.rows_ok = summary.frames_ok > 0;
  return summary;
}

ImageResult statistic_image(const Options& options, const Job& job, ImageStat stat,
                            const Observer& observer) {
  PixelJob pixels = pixel_job(options, job, rules_of_image(options), observer);
  pixels.mask = job.source->pixel_mask();
  if (stat == ImageStat::max) pixels.total = PixelTotal::maximum;
  if (stat == ImageStat::deviation) pixels.total = PixelTotal::squared_deviations;
  const PixelTotals totals = total_pixels(pixels);

  const double* const first = totals.values.data();
  ImageResult result{
      {pixels.shape, {first, first + pixels.shape.pixels()}}, {}, summary_of(job, totals.failures)};
  const int32_t* count = totals.counts.data();
  for (double& value : result.image.values) {
    if (stat == ImageStat::mean) value /= *count;
    if (stat == ImageStat::deviation) value = std::sqrt(value / *count);
    if (*count++ == 0) value = NAN;
  }
  result.summary.overloads = totals.overloads;
  if (totals.overloads > 0) {
    observer.notify(
        fmt::format("overloads are left out, {} in all, so a pixel with any may read too low; "
                    "--overloads keep counts them",
                    totals.overloads));
  }
  return result;
}

// As --mask reads it beside the same flags.
Mask as_users_masks(Mask mask, const Options& options) {
  const auto pixel_row = [&](int64_t y) { return mask.values.begin() + y * mask.shape.columns; };
  const bool flips = options.flip_rows || options.flip_mask;
  for (int64_t y = 0; flips && y < mask.shape.rows / 2; ++y) {
    std::swap_ranges(pixel_row(y), pixel_row(y + 1), pixel_row(mask.shape.rows - 1 - y));
  }
  for (uint8_t& value : mask.values) value ^= uint8_t{options.invert_mask};
  return mask;
}

ImageResult hot_mask(const Options& options, const Job& job, double threshold,
                     const Observer& observer) {
  Recipe recipe = load_recipe(options, setup_of(options, *job.source), observer.notify);
  // A ring about a pixel wide has many pixels, and little slope across it.
  if (!find_option("bins").is_set(options)) {
    recipe.binning.radial_bins = std::max(recipe.frame.rows, recipe.frame.columns) / 2 + 1;
  }
  const PixelJob pixels = pixel_job(options, job, recipe.pixel_rules(), observer);
  HotPixels found = find_hot_pixels(pixels, std::move(recipe), threshold);
  observer.notify(fmt::format("{} of {} pixels are hot", std::ranges::count(found.mask.values, 1),
                              pixels.shape.pixels()));
  return {{}, as_users_masks(std::move(found.mask), options), summary_of(job, found.failures)};
}

}  // namespace

bool applies_to_images(const Option& option) {
  return std::ranges::count(options_of_images, option.name) > 0 ||
         std::ranges::count(options_of_rings, option.name) > 0;
}

ImageStat find_image_stat(std::string_view name) {
  const auto found = std::ranges::find(image_stat_names, name);
  if (found != image_stat_names.end()) return ImageStat(found - image_stat_names.begin());
  throw InputError(fmt::format("--stat takes mean, max, sum or std, not '{}'", name));
}

ImageResult reduce_to_image(const Frames* frames, Options options, const ImageRequest& request,
                            const Observer& observer) {
  const Clock::time_point start = Clock::now();
  check_request(options, request);
  if (frames == nullptr && options.inputs.empty()) throw InputError("no input is given");
  std::optional<ImageOutput> output;
  if (!options.output.empty()) {
    protect_inputs(options, {}, {options.output});
    output.emplace(options.output, options.overwrite);
  }
  options.unit = "2th_deg";                // rings in it need no wavelength
  options.trust.geometry |= !request.hot;  // a pixel is the same wherever the detector stands
  hold_geometry(options, observer.notify);

  std::optional<MemorySource> in_memory;
  std::unique_ptr<Source> in_files;
  if (frames == nullptr)
    in_files = open_source(source_options(options), observer.notify, observer.warn);
  const Source& source = frames == nullptr
                             ? *in_files
                             : in_memory.emplace(*frames, options.use_file_mask, options.trust);
  if (output) protect_files_read(options, source);
  const Job job = make_job(options, source, observer.notify);

  ImageResult result;
  try {
    result = request.hot
                 ? hot_mask(options, job, *request.hot, observer)
                 : statistic_image(options, job, request.stat.value_or(ImageStat::mean), observer);
  } catch (const std::exception&) {
    if (in_memory) in_memory->rethrow_callers_exception();
    throw;
  }
  if (output) request.hot ? output->write(result.hot) : output->write(result.image);
  result.summary.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  return result;
}

}  // namespace ringsum

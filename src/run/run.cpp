#include "run/run.hpp"

#include <fmt/format.h>

#include <chrono>

#include "common/error.hpp"
#include "geometry/detector_file.hpp"
#include "geometry/spline.hpp"
#include "options/check.hpp"
#include "run/describe.hpp"
#include "run/load_recipe.hpp"
#include "run/protect_inputs.hpp"

namespace ringsum {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

IfPresent if_present(const Options& options) {
  if (options.resume) return IfPresent::resume;
  return options.overwrite ? IfPresent::overwrite : IfPresent::refuse;
}

std::vector<std::string> files_read(const Source& source, const Detector& detector) {
  const std::vector<std::filesystem::path> of_frames = source.files();
  std::vector<std::string> files(of_frames.begin(), of_frames.end());
  if (detector.file) files.push_back(detector.file->path);
  if (detector.spline) files.push_back(detector.spline->path);
  return files;
}

void announce_output(const Options& options, const Description& description, const Notify& notify) {
  if (description.compress_cakes && options.compression == Compression::automatic) {
    notify(
        "the cakes are large, so they are compressed: import hdf5plugin to read them with h5py, "
        "or give --compression none");
  }
  const std::string_view assumed = assumed_unit(output_format(options.output));
  if (!assumed.empty() && options.unit != assumed) {
    notify(fmt::format("the first column is {}, but programs that read {} files take it for {}",
                       options.unit, options.output.extension().string(), assumed));
  }
}

void close_output(Sink& sink, Summary& summary) try {
  sink.close();
} catch (const RunError& error) {
  if (summary.error.empty()) summary.error = error.what();
}

std::string_view default_unit(const Options& options) {
  const std::string_view assumed =
      options.output.empty() ? "" : assumed_unit(output_format(options.output));
  if (assumed.empty()) return "q_nm^-1";
  if (options.radial_range) {
    throw InputError(fmt::format(
        "--radial-range needs --unit here: programs that read {} files assume {}, where a range is "
        "otherwise in q_nm^-1",
        options.output.extension().string(), assumed));
  }
  return assumed;
}

}  // namespace

void settle_options(Options& options) {
  if (options.unit.empty()) options.unit = default_unit(options);
  if (options.output.empty()) return;
  if (options.overwrite || options.resume) drop_output_from_inputs(options);
}

// The names of text files are not known yet.
void refuse_early(const Options& options) {
  check_options(options);
  protect_inputs(options, {}, {options.output});
  const bool is_nexus = output_format(options.output) == OutputFormat::nexus;
  check_writable(options.output, is_nexus ? if_present(options) : IfPresent::overwrite);
}

std::unique_ptr<Source> open_inputs(const Options& options, const Observer& observer) {
  return open_source({.inputs = options.inputs,
                      .channel = options.channel,
                      .use_file_mask = options.use_file_mask,
                      .trust = options.trust},
                     observer.notify, observer.warn);
}

OpenedRun open_run(const Options& options, Pipeline& pipeline, const Observer& observer) {
  const Notify& notify = observer.notify;
  const std::optional<Geometry> geometry = given_geometry(options, notify);
  std::unique_ptr<Source> source = open_inputs(options, observer);
  Job job = make_job(options, *source, notify);
  pipeline.expect(job);

  Recipe recipe = load_recipe(options, geometry, *source, notify);
  recipe.frames_per_row = job.grouping.longest_row();
  pipeline.open(build_plan(std::move(recipe), pipeline.threads()), observer.warn);
  return {std::move(source), std::move(job)};
}

Summary write_output(const Options& options, const Job& job, const Plan& plan,
                     const Observer& observer, const std::function<Summary(Sink&)>& fill) {
  const Clock::time_point start = Clock::now();
  const Description description = describe(options, job, plan.recipe, plan);
  const RowFacts first = RowDescriber().next(job);
  std::vector<std::filesystem::path> outputs = output_files(options.output, description, first);
  const bool is_present = std::filesystem::exists(outputs.back());
  if (output_format(options.output) != OutputFormat::nexus) {
    for (auto& file : earlier_output_files(options.output)) outputs.push_back(std::move(file));
  }
  protect_inputs(options, files_read(*job.source, plan.recipe.geometry.detector), outputs);
  if (observer.stopped() && options.overwrite && is_present) {
    throw RunError("interrupted before any work; the earlier output is as it was");
  }

  // Last, so that a run which is refused leaves an earlier output as it was.
  const std::unique_ptr<Sink> sink =
      open_sink(options.output, description, first, if_present(options));
  announce_output(options, description, observer.notify);
  const double setup_seconds = seconds_since(start);

  Summary summary = fill(*sink);
  close_output(*sink, summary);
  summary.overloads = sink->overloads();
  summary.setup_seconds = setup_seconds;
  summary.seconds = seconds_since(start);
  return summary;
}

Summary run_to_file(const Options& options, const Job& job, Pipeline& pipeline,
                    const Observer& observer) {
  return write_output(options, job, pipeline.plan(), observer,
                      [&](Sink& sink) { return pipeline.run(job, sink, observer); });
}

Summary run_integration(const Options& options, const Observer& observer, GpuListener on_start) {
  const Clock::time_point start = Clock::now();
  refuse_early(options);
  Pipeline pipeline(options, nullptr, std::move(on_start));
  const OpenedRun run = open_run(options, pipeline, observer);
  const double opening_seconds = seconds_since(start);

  Summary summary = run_to_file(options, run.job, pipeline, observer);
  summary.setup_seconds += opening_seconds;
  summary.seconds = seconds_since(start);
  return summary;
}

}  // namespace ringsum

#include "run/file_job.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "geometry/spline.hpp"
#include "options/check.hpp"
#include "output/nexus_parts.hpp"
#include "output/output_state.hpp"
#include "ringsum/error.hpp"
#include "run/job_geometries.hpp"
#include "run/protect_inputs.hpp"

namespace ringsum {
namespace {

using Action = JobResult::Action;

std::vector<std::string> files_read(const Source& source, const Recipe& recipe) {
  const Detector& detector = recipe.geometry.detector;
  const std::vector<std::filesystem::path> of_frames = source.files();
  std::vector<std::string> files(of_frames.begin(), of_frames.end());
  if (detector.file) files.push_back(detector.file->path);
  if (detector.spline) files.push_back(detector.spline->path);
  for (const Subentry& subentry : recipe.subentries) {
    files.insert(files.end(), subentry.files_read.begin(), subentry.files_read.end());
  }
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

// A permission, a mount or a shortage of descriptors comes and goes without changing the file.
bool can_open_now(const OpenJob& open, int64_t frame) try {
  if (open.merge) return false;  // another detector's frame may be the missing one
  open.source->open_frame(open.job.number(frame), open.plan().pixel_rules);
  return true;
} catch (const FrameError&) {
  return false;
}

void plan_update(OpenJob& open, PlannedOutput& planned) {
  const std::filesystem::path& output = open.options.output;
  OutputState state = inspect_output(output, planned.description, open.first_rows());
  if (state.kind == OutputState::Kind::complete &&
      std::ranges::any_of(state.missing_frames,
                          [&](int64_t frame) { return can_open_now(open, frame); })) {
    state = {OutputState::Kind::incomplete, "frames that were missing can be read now"};
  }
  planned.reason = state.reason;
  switch (state.kind) {
    case OutputState::Kind::absent:
      return;
    case OutputState::Kind::foreign:
      throw InputError(fmt::format("--update leaves {} alone: {}", output.string(), state.reason));
    case OutputState::Kind::incomplete:
      planned.action = Action::finish;
      return;
    case OutputState::Kind::stale:
      planned.action = Action::replace;
      return;
    case OutputState::Kind::complete:
      planned.action = Action::skip;
      planned.reason = "it is up to date";
      Summary& summary = planned.summary;
      summary.frames = open.job.grouping.frames();
      summary.frames_failed = state.frames_failed;
      summary.frames_ok = summary.frames_resumed = summary.frames - state.frames_failed;
      summary.rows = open.job.grouping.rows();
      summary.rows_ok = state.rows_ok;
  }
}

std::string_view default_unit(const Options& options) {
  const std::string_view assumed =
      options.output.empty() ? "" : assumed_unit(output_format(options.output));
  if (assumed.empty()) return "q_nm^-1";
  if (options.radial_range || !options.bin_edges.empty() || !options.bin_edge_values.empty()) {
    throw InputError(fmt::format(
        "{} needs --unit here: programs that read {} files assume {}, where its numbers are "
        "otherwise in q_nm^-1",
        options.radial_range ? "--radial-range" : "--bin-edges",
        options.output.extension().string(), assumed));
  }
  return assumed;
}

}  // namespace

void settle_options(Options& options) {
  if (options.unit.empty()) options.unit = default_unit(options);
  if (options.output.empty()) return;
  if (options.overwrite || options.resume || options.update) drop_output_from_inputs(options);
}

// The names of text files are not known yet.
void check_output_free(const Options& options) {
  check_options(options);
  protect_inputs(options, {}, {options.output});
  // One that is up to date may well be read-only.
  if (options.update && std::filesystem::is_regular_file(options.output)) return;
  const bool is_nexus = output_format(options.output) == OutputFormat::nexus;
  const bool may_exist = !is_nexus || options.overwrite || options.resume || options.update;
  check_writable(options.output, may_exist ? IfPresent::overwrite : IfPresent::refuse);
}

SourceOptions source_options(const Options& options) {
  SourceOptions source{.inputs = options.inputs,
                       .channel = options.channel,
                       .use_file_mask = options.use_file_mask,
                       .trust = options.trust,
                       .recursive = options.recursive,
                       .camera = options.camera,
                       .scans = options.scans};
  apply_data_layout(options, source);
  return source;
}

OpenJob open_files(Runner& runner, Options options, const Observer& observer) {
  const OpenJob::Clock::time_point start = OpenJob::Clock::now();
  runner.start();
  std::shared_ptr<const Source> source =
      open_source(source_options(options), observer.notify, observer.warn);
  OpenJob open = runner.open(std::move(options), std::move(source), observer);
  open.start = start;
  return open;
}

PlannedOutput plan_output(OpenJob& open, Striping striping) {
  const Options& options = open.options;
  const Recipe& recipe = *open.prepared->recipe;
  PlannedOutput planned = {
      describe(options, open.job, recipe, open.plan(), &open.prepared->record)};
  if (options.parts > 1 && !open.job.is_final()) {
    throw InputError("--parts needs all of the frames at the start, and these are still arriving");
  }
  planned.description.parts =
      nexus::plan_parts(options.output, planned.description, options.parts, striping);
  std::vector<std::filesystem::path> outputs =
      output_files(options.output, planned.description, open.first_rows());
  const bool is_present = std::filesystem::exists(outputs.back());
  const std::vector<std::filesystem::path> earlier = earlier_output_files(options.output);
  outputs.insert(outputs.end(), earlier.begin(), earlier.end());
  if (output_format(options.output) == OutputFormat::nexus) {
    planned.most_parts = std::max(planned.description.parts.count(), std::ssize(earlier) - 1);
  }
  protect_inputs(options, files_read(*open.source, recipe), outputs);
  if (open.job.geometries) {
    for (const FurtherDetector& further : open.job.geometries->further) {
      protect_inputs(further.options, files_read(*further.source, *further.recipe), outputs);
    }
  }
  if (options.update) {
    plan_update(open, planned);
  } else if (is_present && (options.overwrite || options.resume)) {
    planned.action = options.resume ? Action::finish : Action::replace;
    planned.reason = options.resume ? "--resume is given" : "--overwrite is given";
  }
  return planned;
}

std::unique_ptr<Sink> open_output(OpenJob& open, const PlannedOutput& planned,
                                  const Observer& observer) {
  const Options& options = open.options;
  if (observer.stopped() && planned.action == Action::replace) {
    throw RunError("interrupted before any work; the earlier output is as it was");
  }
  IfPresent if_present = IfPresent::refuse;
  if (options.overwrite || planned.action == Action::replace) if_present = IfPresent::overwrite;
  if (options.resume || planned.action == Action::finish) if_present = IfPresent::resume;
  std::unique_ptr<Sink> sink =
      open_sink(options.output, planned.description, open.first_rows(), if_present);
  announce_output(options, planned.description, observer.notify);
  for (const std::string& warning : sink->warnings()) observer.warn(warning);
  return sink;
}

void close_output(const OpenJob& open, Sink& sink, Summary& summary) {
  try {
    sink.close();
  } catch (const RunError& error) {
    if (summary.error.empty()) summary.error = error.what();
  }
  summary.overloads = sink.overloads();
  summary.seconds = open.seconds();
}

Summary write_output(OpenJob& open, const Observer& observer,
                     const std::function<Summary(Sink&)>& fill, Striping striping) {
  PlannedOutput planned = plan_output(open, striping);
  if (open.options.update && planned.action != Action::create) {
    observer.notify(fmt::format("{} {}: {}", name(planned.action), open.options.output.string(),
                                planned.reason));
  }
  planned.summary.setup_seconds = planned.summary.seconds = open.seconds();
  if (planned.action == Action::skip) return planned.summary;
  // Last, so that a run which is refused leaves an earlier output as it was.
  const std::unique_ptr<Sink> sink = open_output(open, planned, observer);
  const double setup_seconds = open.seconds();
  Summary summary = fill(*sink);
  summary.setup_seconds = setup_seconds;
  close_output(open, *sink, summary);
  return summary;
}

Summary run_to_file(Runner& runner, OpenJob& open, const Observer& observer) {
  return write_output(open, observer, [&](Sink& sink) { return runner.run(open, sink, observer); });
}

}  // namespace ringsum

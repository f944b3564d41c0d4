#include "run/file_job.hpp"

#include <fmt/format.h>

#include "common/error.hpp"
#include "geometry/detector_file.hpp"
#include "geometry/spline.hpp"
#include "options/check.hpp"
#include "run/protect_inputs.hpp"

namespace ringsum {
namespace {

IfPresent if_present(const Options& options) {
  if (options.resume) return IfPresent::resume;
  return options.overwrite ? IfPresent::overwrite : IfPresent::refuse;
}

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
void check_output_free(const Options& options) {
  check_options(options);
  protect_inputs(options, {}, {options.output});
  const bool is_nexus = output_format(options.output) == OutputFormat::nexus;
  check_writable(options.output, is_nexus ? if_present(options) : IfPresent::overwrite);
}

SourceOptions source_options(const Options& options) {
  return {.inputs = options.inputs,
          .channel = options.channel,
          .use_file_mask = options.use_file_mask,
          .trust = options.trust,
          .recursive = options.recursive,
          .camera = options.camera,
          .scans = options.scans};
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

Summary write_output(OpenJob& open, const Observer& observer,
                     const std::function<Summary(Sink&)>& fill) {
  const Options& options = open.options;
  const Recipe& recipe = *open.prepared->recipe;
  const Description description =
      describe(options, open.job, recipe, open.plan(), &open.prepared->record);
  const RowFacts& first = open.first_rows();
  std::vector<std::filesystem::path> outputs = output_files(options.output, description, first);
  const bool is_present = std::filesystem::exists(outputs.back());
  if (output_format(options.output) != OutputFormat::nexus) {
    for (auto& file : earlier_output_files(options.output)) outputs.push_back(std::move(file));
  }
  protect_inputs(options, files_read(*open.source, recipe), outputs);
  if (observer.stopped() && options.overwrite && is_present) {
    throw RunError("interrupted before any work; the earlier output is as it was");
  }

  // Last, so that a run which is refused leaves an earlier output as it was.
  const std::unique_ptr<Sink> sink =
      open_sink(options.output, description, first, if_present(options));
  announce_output(options, description, observer.notify);
  const double setup_seconds = open.seconds();

  Summary summary = fill(*sink);
  close_output(*sink, summary);
  summary.overloads = sink->overloads();
  summary.setup_seconds = setup_seconds;
  summary.seconds = open.seconds();
  return summary;
}

Summary run_to_file(Runner& runner, OpenJob& open, const Observer& observer) {
  return write_output(open, observer, [&](Sink& sink) { return runner.run(open, sink, observer); });
}

}  // namespace ringsum

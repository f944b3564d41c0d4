#include "ringsum/integrator.hpp"

#include <algorithm>
#include <chrono>

#include "common/text.hpp"
#include "geometry_files/poni.hpp"
#include "geometry_files/settings.hpp"
#include "library/memory_sink.hpp"
#include "library/plan_access.hpp"
#include "options/check.hpp"
#include "options/config.hpp"
#include "run/describe.hpp"
#include "run/plan_cache.hpp"
#include "run/run.hpp"
#include "source/files/mean_image.hpp"
#include "source/hdf5/library_stack.hpp"
#include "source/memory_source.hpp"

namespace ringsum {
namespace {

// A program that links the library may write HDF5 itself.
[[maybe_unused]] const bool yields_filters = (hdf5::yield_to_other_filters(true), true);

void ignore_text(const std::string&) {}

// The caller's observer as the pipeline needs it: with every function, and none that throws.
class Watch {
 public:
  explicit Watch(const Observer& callers) : observer_(callers) {
    if (!callers.notify) observer_.notify = ignore_text;
    if (!callers.warn) observer_.warn = ignore_text;
    if (!callers.progress) return;
    stop_ = callers.stopped();
    observer_.stop = &stop_;
    observer_.progress = [this, &callers](Progress progress) {
      try {
        if (!thrown_) callers.progress(progress);
      } catch (...) {
        thrown_ = std::current_exception();
      }
      stop_ = stop_ || thrown_ || callers.stopped();
    };
  }

  const Observer& observer() const { return observer_; }
  bool has_thrown() const { return thrown_ != nullptr; }
  void rethrow() const {
    if (thrown_) std::rethrow_exception(thrown_);
  }
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;

  Observer observer_;
  std::atomic<bool> stop_ = false;
  std::exception_ptr thrown_;
  Clock::time_point start_ = Clock::now();
};

template <class T>
void hold(std::map<std::string, std::shared_ptr<const Image<T>>>& held,
          const std::vector<std::string>& names, Image<T> (*read)(const std::string&)) {
  for (const std::string& name : names) {
    if (name.empty()) continue;
    std::shared_ptr<const Image<T>>& image = held[name];
    if (!image) image = std::make_shared<Image<T>>(read(name));
    if (image->empty() || std::ssize(image->values) != image->shape.pixels()) {
      throw InputError("the image " + name + " is said to be " + to_string(image->shape) +
                       ", but has " + std::to_string(image->values.size()) + " values");
    }
  }
}

// The files may be stacks, so only the mean is kept.
void hold_mean(Options& options, const char* role, const std::vector<std::string>& names) {
  auto& held = options.images_in_memory;
  std::vector<std::string> in_memory = names;
  std::erase_if(in_memory, [&](const std::string& name) { return !held.contains(name); });
  hold(held, in_memory, read_image);
  const std::string name = names.size() == 1 ? names[0] : mean_name(role, names);
  if (in_memory == names || name.empty() || held.contains(name)) return;
  PixelRules rules;
  rules.flags_invalid_pixels = options.geometry && options.geometry->detector.flags_invalid_pixels;
  Image<float> mean = read_mean_image(names, held, rules, options.use_file_mask);
  if (!mean.empty()) held.emplace(name, std::make_shared<Image<float>>(std::move(mean)));
}

void read_named_files(Options& options, const Notify& notify) {
  if (!options.poni.empty()) {
    options.geometry = std::make_shared<Geometry>(read_poni(options.poni, notify));
  }
  hold(options.masks_in_memory, options.masks, read_mask);
  hold(options.images_in_memory, {options.absorption, options.variance}, read_image);
  hold_mean(options, "dark", options.darks);
  hold_mean(options, "flat", options.flats);
}

// Each frame is checked as it is fetched, since fetching it twice may be costly.
Frames apart_from_buffers(const Frames& frames, const Call& call) {
  if (!frames.get) return frames;
  const auto get = [&frames, &call](int64_t index) {
    const auto is_in_buffer = [&](std::span<const std::byte> bytes) {
      return overlaps(call.intensity, bytes) || overlaps(call.sigma, bytes);
    };
    Frame frame = frames.get(index);
    if (is_in_buffer(frame.bytes) || is_in_buffer(std::as_bytes(frame.mask))) {
      throw InputError("frame " + std::to_string(index) +
                       " overlaps the buffer for the output, which needs memory of its own");
    }
    return frame;
  };
  Frames checked_frames = frames;
  checked_frames.get = get;
  return checked_frames;
}

std::vector<FrameStatus> statuses_of(const Summary& summary, const Job& job) {
  // Which frames a stopped run has done, only its output knows.
  if (summary.frames_not_done() > 0) return {};
  std::vector<FrameStatus> statuses(summary.frames, FrameStatus::integrated);
  for (const Failure& failure : summary.failures) {
    const int64_t first = (failure.first_number - job.first_number) / job.step;
    std::fill_n(&statuses[first], failure.count, failure.status);
  }
  return statuses;
}

// A failure on the way is left in the summary.
Result run_job(const Options& options, const Source& source, const Call& call, PipelineCache& cache,
               const Watch& watch) {
  const Observer& observer = watch.observer();
  const Job job = make_job(options, source, observer.notify);
  const std::shared_ptr<Pipeline> pipeline = cache.get(options, job, observer);
  const Plan& plan = pipeline->plan();
  const ResultLayout layout = describe_layout(options, job, plan.recipe, plan);
  Result result;
  const double opening_seconds = watch.seconds();
  // A caller who gave up during the set-up must not lose an earlier output.
  if (observer.progress) observer.progress({0, job.grouping.frames()});
  watch.rethrow();

  if (options.output.empty()) {
    MemorySink sink(layout, RowDescriber().next(job), call, result);
    result.summary = pipeline->run(job, sink, observer);
    result.summary.overloads = sink.overloads();
    const bool is_seen =
        !watch.has_thrown() || call.intensity.data != nullptr || call.sigma.data != nullptr;
    if (is_seen) sink.close();
  } else {
    describe_result(layout, {}, result);
    result.summary = run_to_file(options, job, *pipeline, observer);
    result.status = statuses_of(result.summary, job);
  }
  watch.rethrow();
  result.summary.setup_seconds += opening_seconds;
  result.summary.seconds = watch.seconds();
  return result;
}

Result checked(Result result) {
  if (!result.summary.error.empty()) throw RunError(result.summary.error);
  return result;
}

}  // namespace

struct Integrator::State {
  Options options;
  PipelineCache cache;

  std::shared_ptr<Pipeline> pipeline_for(Shape frame, int64_t frames_per_row,
                                         const Observer& observer) {
    const Frames none{frame, 0, {}};
    const MemorySource source(none);
    const Job job(source, Grouping::even(frames_per_row, 1));
    Options settled = options;
    settle_options(settled);
    return cache.get(settled, job, Watch(observer).observer());
  }
};

Integrator::Integrator(Options options, const Observer& observer)
    : state_(std::make_shared<State>()) {
  check_settings(options);
  if (!options.report.empty()) {
    throw InputError("only the command line writes a report; Result::summary has its content");
  }
  read_named_files(options, Watch(observer).observer().notify);
  state_->options = std::move(options);
}

const Options& Integrator::options() const { return state_->options; }

void Integrator::prepare(Shape frame, const Observer& observer) const {
  state_->pipeline_for(frame, options().sum, observer);
}

Result Integrator::integrate(const Frames& frames, const Call& call) const {
  const Watch watch(call.observer);
  Options options = options_for_call(state_->options, call);
  if (!options.output.empty()) throw InputError("only frames from files can go to --output");
  if (options.channel) throw InputError("frames in memory have no --channel to choose");
  settle_options(options);
  const Frames apart = apart_from_buffers(frames, call);
  const MemorySource source(apart, options.use_file_mask, options.trust);
  Result result = run_job(options, source, call, state_->cache, watch);
  source.rethrow_callers_exception();
  return checked(std::move(result));
}

Result Integrator::integrate_files(const std::vector<std::string>& inputs, const Call& call) const {
  const Watch watch(call.observer);
  Options options = options_for_call(state_->options, call);
  if (!inputs.empty()) options.inputs = inputs;
  if (options.inputs.empty()) throw InputError("no input is given");
  settle_options(options);
  if (!options.output.empty()) refuse_early(options);
  const std::unique_ptr<Source> source = open_inputs(options, watch.observer());
  return checked(run_job(options, *source, call, state_->cache, watch));
}

std::shared_ptr<const Plan> PlanAccess::plan(const Integrator& integrator, Shape frame) {
  const std::shared_ptr<Pipeline> pipeline = integrator.state_->pipeline_for(frame, 1, {});
  return {pipeline, &pipeline->plan()};
}

std::shared_ptr<const Geometry> parse_geometry(std::string_view text) {
  constexpr const char* origin = "the geometry";
  if (!trim(text).starts_with('{')) {
    return std::make_shared<Geometry>(parse_poni(text, origin, ignore_text));
  }
  // A program wrote this, so a key that means nothing is a slip.
  Settings settings = Settings::from_json(text, origin);
  auto geometry = std::make_shared<Geometry>(read_geometry(settings, origin, ignore_text));
  if (const std::string keys = settings.unused_keys(); !keys.empty()) {
    settings.refuse("unknown keys: " + keys);
  }
  return geometry;
}

Options read_config(const std::filesystem::path& path, const Observer& observer) {
  Options options;
  apply_config(path, options, Watch(observer).observer().notify);
  return options;
}

std::string_view version() { return program_version; }

}  // namespace ringsum

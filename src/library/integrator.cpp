#include "ringsum/integrator.hpp"

#include <algorithm>
#include <atomic>

#include "common/text.hpp"
#include "engine/cuda/card_memory.hpp"
#include "export/export.hpp"
#include "geometry_files/poni.hpp"
#include "geometry_files/settings.hpp"
#include "hdf5/samples.hpp"
#include "library/memory_sink.hpp"
#include "library/plan_access.hpp"
#include "live/live.hpp"
#include "options/check.hpp"
#include "options/config.hpp"
#include "output/name_template.hpp"
#include "run/job_list.hpp"
#include "source/card_frame.hpp"
#include "source/memory_source.hpp"

namespace ringsum {
namespace {

// A program that links the library may write HDF5 itself.
[[maybe_unused]] const bool yields_filters = (hdf5::yield_to_other_filters(true), true);

void ignore_text(const std::string&) {}

// The caller's observer as the Runner needs it: with every function, and none that throws.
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

 private:
  Observer observer_;
  std::atomic<bool> stop_ = false;
  std::exception_ptr thrown_;
};

// Each frame is checked as it is fetched, since fetching it twice may be costly.
Frames apart_from_buffers(const Frames& frames, const Call& call) {
  if (!frames.get) return frames;
  const auto get = [&frames, &call](int64_t index) {
    const auto is_in_buffer = [&](std::span<const std::byte> bytes) {
      return overlaps(call.intensity, bytes) || overlaps(call.sigma, bytes);
    };
    Frame frame = frames.get(index);
    if (is_in_buffer(bytes_spanned(frame, frames.shape)) ||
        is_in_buffer(std::as_bytes(frame.mask))) {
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
  // Which frames a stopped run has done, or an earlier run flagged, only its output knows.
  if (summary.frames_not_done() > 0 || (summary.frames_failed > 0 && summary.failures.empty()))
    return {};
  std::vector<FrameStatus> statuses(summary.frames, FrameStatus::integrated);
  for (const Failure& failure : summary.failures) {
    const int64_t first = (failure.first_number - job.first_number) / job.step;
    std::fill_n(&statuses[first], failure.count, failure.status);
  }
  return statuses;
}

// A failure on the way is left in the summary.
Result run_job(Runner& runner, OpenJob open, const Call& call, const Watch& watch) {
  const Observer& observer = watch.observer();
  const ResultLayout layout =
      describe_layout(open.options, open.job, *open.prepared->recipe, open.plan());
  // A caller who gave up during the set-up must not lose an earlier output.
  if (observer.progress) observer.progress({0, open.job.grouping.frames()});
  watch.rethrow();

  Result result;
  if (open.options.output.empty()) {
    MemorySink sink(layout, open.first_rows(), call, result);
    result.summary = runner.run(open, sink, observer);
    const bool is_seen =
        !watch.has_thrown() || call.intensity.data != nullptr || call.sigma.data != nullptr;
    if (is_seen) sink.close();
  } else {
    describe_result(layout, open.first_rows(), result);
    result.summary = run_to_file(runner, open, observer);
    result.status = statuses_of(result.summary, open.job);
  }
  watch.rethrow();
  return result;
}

Result checked(Result result) {
  if (!result.summary.error.empty()) throw RunError(result.summary.error);
  return result;
}

// That of the first detector that has one.
std::optional<Card> card_of(const Options& options, const Frames* frames = nullptr) {
  if (frames != nullptr && frames->card) return frames->card;
  for (const MergedDetector& detector : options.merge_with) {
    if (detector.frames && detector.frames->card) return detector.frames->card;
  }
  return std::nullopt;
}

// Engines choose their card on whichever thread frees them.
template <class T, class... Arguments>
std::shared_ptr<T> make_keeping_context(Arguments&&... arguments) {
  return {new T(std::forward<Arguments>(arguments)...), [](T* made) {
            const gpu::KeptContext kept;
            delete made;
          }};
}

}  // namespace

struct Integrator::State {
  struct CardRunner {
    CardRunner(int its_card, DeviceRequest request) : card(its_card), runner(std::move(request)) {}

    const int card;
    Runner runner;
    std::atomic<CardRunner*> next = nullptr;
  };

  explicit State(Options given)
      : options(std::move(given)), request(device_request(options)), runner(request) {}
  ~State() {
    for (const CardRunner* own = on_cards; own != nullptr;) delete std::exchange(own, own->next);
  }

  // Under `auto`, frames on a card have a Runner with that card alone.
  Runner& runner_for(std::optional<Card> card) {
    if (!card || !request.list.is_automatic) return runner;
    for (std::atomic<CardRunner*>* link = &on_cards;; link = &link->load()->next) {
      if (CardRunner* none = nullptr; *link == nullptr) {
        DeviceRequest alone = request;
        alone.list = {.gpus = {{GpuApi::cuda, card->index}}, .reason = "the frames are on it"};
        auto fresh = std::make_unique<CardRunner>(card->index, std::move(alone));
        if (link->compare_exchange_strong(none, fresh.get())) return fresh.release()->runner;
      }
      if (link->load()->card == card->index) return link->load()->runner;
    }
  }

  std::shared_ptr<PreparedPlan> prepare(Options settled, Shape frame, BatchKind kind,
                                        const Observer& observer, std::optional<Card> card = {}) {
    const gpu::KeptContext kept;
    const Frames none{frame, 0, {}};
    settle_options(settled);
    return runner_for(card).prepare(settled, MemorySource(none), kind, Watch(observer).observer());
  }

  const Options options;
  const DeviceRequest request;
  Runner runner;
  // A list that only grows. It has no lock, which a forked process could find held.
  std::atomic<CardRunner*> on_cards = nullptr;
};

Integrator::Integrator(Options options, const Observer& observer) {
  check_settings(options);
  if (!options.report.empty()) {
    throw InputError("only the command line writes a report; Result::summary has its content");
  }
  hold_geometry(options, Watch(observer).observer().notify);
  hold_images(options);
  state_ = make_keeping_context<State>(std::move(options));
}

const Options& Integrator::options() const { return state_->options; }

void Integrator::prepare(Shape frame, const Observer& observer, std::optional<Card> card) const {
  state_->prepare(options(), frame, {.adds_frames = options().sum > 1}, observer, card);
}

Result Integrator::integrate(const Frames& frames, const Call& call) const {
  const gpu::KeptContext kept;
  const Watch watch(call.observer);
  Options options = options_for_call(state_->options, call);
  if (!options.output.empty()) throw InputError("only frames from files can go to --output");
  if (options.channel) throw InputError("frames in memory have no --channel to choose");
  if (options.recursive || !options.camera.empty() || !options.scans.empty()) {
    throw InputError("--recursive, --camera and --scans choose among files, not frames in memory");
  }
  settle_options(options);
  const Frames apart = apart_from_buffers(frames, call);
  const auto source = std::make_shared<MemorySource>(apart, options.use_file_mask, options.trust);
  Runner& runner = state_->runner_for(card_of(options, &frames));
  Result result =
      run_job(runner, runner.open(std::move(options), source, watch.observer()), call, watch);
  source->rethrow_callers_exception();
  return checked(std::move(result));
}

Result Integrator::integrate_files(const std::vector<std::string>& inputs, const Call& call) const {
  const gpu::KeptContext kept;
  const Watch watch(call.observer);
  Options options = options_for_call(state_->options, call);
  if (!inputs.empty()) options.inputs = inputs;
  if (options.inputs.empty()) throw InputError("no input is given");
  if (options.dry_run || NameTemplate(options.output).has_fields()) {
    throw InputError("--dry-run and an output name with fields need integrate_scans");
  }
  settle_options(options);
  if (!options.output.empty()) check_output_free(options);
  Runner& runner = state_->runner_for(card_of(options));
  return checked(
      run_job(runner, open_files(runner, std::move(options), watch.observer()), call, watch));
}

ScanJobs Integrator::integrate_scans(const std::vector<std::string>& inputs,
                                     const Call& call) const {
  Options options = options_for_call(state_->options, call);
  if (!inputs.empty()) options.inputs = inputs;
  if (options.output.empty()) throw InputError("integrate_scans needs --output");
  settle_options(options);
  return ScanJobs(make_keeping_context<JobList>(std::shared_ptr<Runner>(state_, &state_->runner),
                                                std::move(options),
                                                Watch(call.observer).observer()));
}

LiveSummary Integrator::live(const std::vector<std::string>& inputs, const LiveOptions& live,
                             const Call& call, const LiveObserver& events) const {
  const gpu::KeptContext kept;
  Options options = options_for_call(state_->options, call);
  if (!inputs.empty()) options.inputs = inputs;
  settle_options(options);
  Observer observer = call.observer;
  observer.progress = {};  // LiveObserver::status takes its place
  return run_live(state_->runner, options, live, Watch(observer).observer(), events);
}

size_t ScanJobs::size() const { return list_->size(); }

std::optional<JobResult> ScanJobs::next(const Observer& observer) {
  const gpu::KeptContext kept;
  const Watch watch(observer);
  std::optional<JobResult> result = list_->next(watch.observer());
  watch.rethrow();
  return result;
}

std::shared_ptr<const Plan> PlanAccess::plan(const Integrator& integrator, Shape frame,
                                             const Call& call) {
  return integrator.state_->prepare(options_for_call(integrator.options(), call), frame, {}, {})
      ->plan;
}

std::shared_ptr<const Geometry> parse_geometry(std::string_view text) {
  constexpr const char* origin = "the geometry";
  if (!trim(text).starts_with('{')) {
    return std::make_shared<Geometry>(parse_poni(text, origin, ignore_text));
  }
  Settings settings = Settings::from_json(text, origin);
  if (is_other_than_poni(settings))
    return std::make_shared<Geometry>(parse_poni(text, origin, ignore_text));
  // A program wrote this, so a key that means nothing is a slip.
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

ExportSummary export_results(const ExportOptions& options, const Observer& observer) {
  return write_exports(options, observer);
}

std::string_view version() { return program_version; }

}  // namespace ringsum

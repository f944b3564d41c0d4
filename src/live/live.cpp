// The scans run on a thread of their own. The caller's thread passes on what they say, so a slow
// observer holds up no frame, and turns its stop into a token that waits can heed.
#include "live/live.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

#include "common/threads.hpp"
#include "geometry/geometry.hpp"
#include "hdf5/watch.hpp"
#include "live/metered_sink.hpp"
#include "live/output_names.hpp"
#include "options/meaning.hpp"
#include "ringsum/error.hpp"
#include "run/check_series.hpp"
#include "run/file_job.hpp"
#include "source/files/geometry_changes.hpp"
#include "source/memory_source.hpp"

namespace ringsum {
namespace {

using LiveClock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds status_pause(100);
// After a stop, what has arrived is finished. Files can be read again, and may be far ahead.
constexpr std::chrono::seconds longest_finish_of_files(10);

// Calls that any thread leaves for the caller's.
class CallQueue {
 public:
  void post(std::function<void()> call) {
    const std::scoped_lock lock(mutex_);
    calls_.push_back(std::move(call));
    changed_.notify_one();
  }

  std::deque<std::function<void()>> take(LiveClock::time_point deadline) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return !calls_.empty(); });
    return std::exchange(calls_, {});
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> calls_;
};

// The shape that frames must have for these options, if they say.
std::optional<Shape> expected_shape(const Options& options) {
  if (!options.geometry || !options.geometry->is_complete) return std::nullopt;
  if (!options.masks_in_memory.empty()) return options.masks_in_memory.begin()->second->shape;
  if (!options.images_in_memory.empty()) return options.images_in_memory.begin()->second->shape;
  return options.geometry->detector.shape;
}

std::vector<std::string> monitor_names(const Options& options) {
  std::vector<std::string> names;
  for (const PerFrame& monitor : monitors_of(options)) {
    if (const auto* name = std::get_if<std::string>(&monitor)) names.push_back(*name);
  }
  return names;
}

class LiveRun {
 public:
  LiveRun(Runner& runner, const Options& options, const LiveOptions& live, const Observer& observer,
          const LiveObserver& events)
      : runner_(runner),
        options_(options),
        live_(live),
        callers_(observer),
        events_(events),
        is_stream_(is_stream_address(options.inputs.at(0))),
        names_(options, is_stream_) {
    observer_ = {posting(callers_.notify), posting(callers_.warn), {}, &abandon_};
  }

  LiveSummary run(const OpenFeed& open) {
    hdf5::begin_many_jobs();
    feed_ = open({source_options(options_), live_.idle, live_.max_frames, live_.sole_reader,
                  live_.forward, live_.buffer, observer_.notify, observer_.warn,
                  monitor_names(options_)});
    runner_.start();
    if (const std::optional<Shape> shape = expected_shape(options_)) {
      const Frames none = {*shape, 0, {}};
      runner_.prepare(options_, MemorySource(none), batch_kind(), callers_);
    }
    if (callers_.stopped()) return summary_;
    feed_->start();
    post(events_.ready);

    bool has_ended = false;
    const std::jthread scans = start_thread([&] {
      run_scans();
      calls_.post([&] { has_ended = true; });
    });
    while (!has_ended) attend();
    summary_.messages_discarded = feed_->counts().messages_discarded;
    feed_.reset();
    for (const auto& call : calls_.take(LiveClock::now())) make(call);
    if (thrown_) std::rethrow_exception(thrown_);
    return summary_;
  }

 private:
  template <class Function, class... Arguments>
  void post(const Function& function, Arguments... arguments) {
    if (function)
      calls_.post([this, &function, arguments...] { thrown_ ? void() : function(arguments...); });
  }

  Notify posting(const Notify& function) {
    return [this, &function](const std::string& text) { post(function, text); };
  }

  void make(const std::function<void()>& call) try { call(); } catch (...) {
    thrown_ = std::current_exception();
  }

  // On the caller's thread.
  void attend() {
    for (const auto& call : calls_.take(next_status_)) make(call);
    const LiveClock::time_point now = LiveClock::now();
    if ((callers_.stopped() || thrown_) && stop_.request_stop()) stopped_at_ = now;
    if (stop_.stop_requested() && !is_stream_ && now - stopped_at_ > longest_finish_of_files) {
      abandon_ = true;
    }
    if (now < next_status_) return;
    next_status_ = now + status_pause;
    const FeedCounts fed = feed_->counts();
    post(events_.status,
         LiveStatus{current_scan_, counters_.frames_done, counters_.frames_lost,
                    counters_.frames_waiting, fed.bytes_held, fed.messages_discarded});
  }

  BatchKind batch_kind() const { return {.adds_frames = options_.sum > 1 || options_.sum_by}; }

  void run_scans() {
    const int64_t most = names_.serves_many_scans() ? live_.stop_after : 1;
    try {
      while ((most == 0 || summary_.scans < most) && summary_.error.empty()) {
        std::optional<FedScan> fed = feed_->next(stop_.get_token());
        if (!fed) break;
        take_scan(*fed);
        if (stop_.stop_requested()) break;
      }
    } catch (const std::exception& error) {
      summary_.error = error_text(error);
    }
    // Raw data may depend on it, also after a failure, or where --frames ends a scan early.
    try {
      feed_->finish_forwarding(stop_.get_token());
    } catch (const std::exception& error) {
      if (summary_.error.empty()) summary_.error = error_text(error);
    }
  }

  void take_scan(const FedScan& fed) {
    LiveScan scan = {fed.listed.number, fed.listed.name, {}, fed.listed.refusal};
    calls_.post([this, number = scan.number] { current_scan_ = number; });
    bool has_begun = true;
    try {
      if (scan.refusal.empty()) has_begun = integrate(fed, scan);
    } catch (const InputError& error) {
      scan.refusal = error.what();
    } catch (const std::exception& error) {
      summary_.error = scan.summary.error = error_text(error);
    }
    calls_.post([this] { current_scan_.reset(); });
    if (!has_begun) return;
    ++summary_.scans;
    summary_.scans_refused += !scan.refusal.empty();
    summary_.scans_unfinished += scan.was_interrupted || !scan.summary.error.empty();
    summary_.frames += scan.summary.frames;
    summary_.frames_failed += scan.summary.frames_failed;
    post(events_.ended, scan);
  }

  std::vector<GeometryChange> changes_in_stream(const Source& series) try {
    const StatedGeometry stated = series.geometry();
    if (!first_stated_) first_stated_ = stated;
    return changes_between(first_stated_.value_or(stated), stated);
  } catch (const InputError&) {
    return {};  // most streams state none
  }

  // False if a stop came before its first row.
  bool integrate(const FedScan& fed, LiveScan& scan) {
    Options options = options_;
    options.output = scan.output = names_.name_for(fed.listed);
    if (!fed.listed.inputs.empty()) options.inputs = fed.listed.inputs;
    if (!is_stream_ && hdf5::was_output_begun(scan.output)) {
      options.update = true;
      options.overwrite = options.resume = false;
    }
    options.recursive = false;
    options.scans.clear();
    check_shared_geometry(options, is_stream_ ? changes_in_stream(*fed.source) : fed.changes);
    // While the detector is only armed.
    runner_.prepare(options, *fed.source, batch_kind(), observer_);
    std::optional<OpenJob> open;
    try {
      open = runner_.open(std::move(options), fed.source, observer_,
                          {live_.max_frames, stop_.get_token()});
    } catch (const RunError&) {
      if (stop_.stop_requested()) return false;
      throw;
    }

    PlannedOutput planned = plan_output(*open);
    planned.description.is_live = true;
    names_.mark_used(scan.output);
    scan.summary = planned.summary;
    scan.was_up_to_date = planned.action == JobResult::Action::skip;
    if (scan.was_up_to_date) return true;
    if (!is_stream_) hdf5::begin_output(scan.output);
    std::error_code ignored;  // opening the output says why
    std::filesystem::create_directories(scan.output.parent_path(), ignored);
    const std::unique_ptr<Sink> output = open_output(*open, planned, observer_);
    post(events_.started, scan);

    const Job& job = open->job;
    MeteredSink sink(*output, job, fed, counters_);
    scan.summary = runner_.run(*open, sink, observer_);
    if (sink.has_failed()) summary_.error = scan.summary.error;
    const std::string earlier_error = std::exchange(scan.summary.error, {});
    close_output(*open, sink, scan.summary);
    if (summary_.error.empty()) summary_.error = scan.summary.error;
    if (!earlier_error.empty()) scan.summary.error = earlier_error;

    if (!job.is_final() && job.capacity().is_promised) {
      scan.summary.frames = job.capacity().frames;
      scan.summary.rows = job.capacity().rows;
    }
    scan.was_interrupted =
        scan.summary.error.empty() && (!job.is_final() || scan.summary.frames_not_done() > 0);
    scan.latency = sink.latency();
    return true;
  }

  Runner& runner_;
  const Options& options_;
  const LiveOptions& live_;
  const Observer& callers_;
  const LiveObserver& events_;
  const bool is_stream_;

  CallQueue calls_;
  std::stop_source stop_;
  std::atomic<bool> abandon_ = false;
  LiveCounters counters_;
  Observer observer_;  // thread-safe

  // The scans' thread's.
  OutputNames names_;
  std::optional<StatedGeometry> first_stated_;
  LiveSummary summary_;

  // The caller's thread's.
  std::exception_ptr thrown_;
  std::optional<int64_t> current_scan_;
  LiveClock::time_point next_status_ = LiveClock::now() + status_pause;
  LiveClock::time_point stopped_at_;

  std::unique_ptr<ScanFeed> feed_;
};

}  // namespace

LiveSummary run_live(Runner& runner, const Options& options, const LiveOptions& live,
                     const Observer& observer, const LiveObserver& events, const OpenFeed& open) {
  check_live(options, live);
  require_one_geometry(options, "ringsum live");
  return LiveRun(runner, options, live, observer, events).run(open);
}

}  // namespace ringsum

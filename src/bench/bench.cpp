#include "bench/bench.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <set>

#include "bench/sample.hpp"
#include "bench/stages.hpp"
#include "bench/stopwatch.hpp"
#include "bench/storage.hpp"
#include "engine/gpu/measure.hpp"
#include "options/check.hpp"
#include "options/table.hpp"
#include "ringsum/error.hpp"
#include "run/file_job.hpp"
#include "run/protect_inputs.hpp"
#include "synth/synth.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

constexpr int64_t rows_per_round = 16;  // for each thread: a whole batch of the CPU engine
constexpr int64_t most_result_bytes = int64_t{1} << 30;

class ScratchFolder {
 public:
  explicit ScratchFolder(const fs::path& given) {
    const fs::path parent = given.empty() ? fs::temp_directory_path() : given;
    std::string name = parent / "ringsum-bench-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
      throw InputError(fmt::format("cannot make a folder in {}: {}; --scratch names another",
                                   parent.string(), std::generic_category().message(errno)));
    }
    path_ = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

class TimedSink final : public Sink {
 public:
  explicit TimedSink(std::unique_ptr<Sink> sink) : sink_(std::move(sink)) {}

  std::vector<bool> rows_done() const override { return sink_->rows_done(); }
  std::vector<bool> wanted_chunks() const override { return sink_->wanted_chunks(); }
  void write(const Rows& rows) override {
    const Stopwatch watch;
    sink_->write(rows);
    thread_seconds_ += watch.seconds();
  }
  void close() override { sink_->close(); }

  double thread_seconds() const { return thread_seconds_; }

 private:
  std::unique_ptr<Sink> sink_;
  std::atomic<double> thread_seconds_ = 0;
};

struct Devices {
  bool cpu = false;
  std::vector<Gpu> gpus;
};

Devices devices_to_measure(const Options& options) {
  const DeviceList list = read_device_list(options);
  return {list.has_cpu, find_listed_gpus(list)};
}

// 1, 2, 4 and so on, and the most.
std::vector<int> thread_counts(int most) {
  std::vector<int> counts;
  for (int count = 1; count < most; count *= 2) counts.push_back(count);
  counts.push_back(most);
  return counts;
}

class Bench {
 public:
  Bench(const OpenJob& open, const Sample& sample, int threads, double seconds,
        const Observer& observer, BenchResult& result)
      : options_(open.options),
        sample_(sample),
        recipe_(open.prepared->recipe),
        plan_(open.prepared->plan),
        frames_per_row_(open.job.grouping.longest_row()),
        threads_(threads),
        seconds_(seconds),
        observer_(observer),
        result_(result) {}

  void measure_cpu() {
    const std::vector<int> counts = thread_counts(threads_);
    // A run from file to file gets two shares, having to warm up.
    const double share = seconds_ / static_cast<double>(4 * counts.size());
    for (const int threads : counts) {
      measure_whole({true, {}}, threads, 2 * share);
      if (!sample_.decodes_on_opening()) {
        add({"cpu", "read", threads, time_reading(sample_, threads, share)});
      }
      add({"cpu", "read_decode", threads,
           time_decoding(sample_, decoding_kernel(options_.kernel), threads, share)});
    }
    if (sample_.decodes_on_opening()) {
      result_.omissions.push_back({"read", "frames in this format are decoded as they are read"});
    }
  }

  void measure_card(const Gpu& gpu) {
    const std::vector<int> counts = thread_counts(threads_);
    const double share = seconds_ / static_cast<double>(counts.size() + 3);
    for (const int threads : counts) measure_whole({false, {gpu}}, threads, share);
    const auto open_frame = [&](int64_t frame) { return sample_.open_frame(frame, {}); };
    const GpuRates rates =
        measure_gpu(plan_, gpu, open_frame, sample_.distinct_frames(), threads_, share);
    const double bytes_sent = rates.feed_bytes_per_second / rates.feed_frames_per_second;
    add({gpu.name(), "feed", threads_, rates.feed_frames_per_second});
    add({gpu.name(), "bus", threads_, rates.bus_bytes_per_second / bytes_sent});
    add({gpu.name(), "kernel", threads_, rates.kernel_frames_per_second});
  }

  void measure_together(Devices devices) {
    std::set<std::string> cards;
    std::erase_if(devices.gpus, [&](const Gpu& gpu) {
      return !gpu.pci_address.empty() && !cards.insert(gpu.pci_address).second;
    });
    if (devices.gpus.size() + (devices.cpu ? 1 : 0) < 2) return;
    measure_whole(devices, threads_, seconds_ / 4);
  }

  void measure_storage() {
    if (const std::optional<double> rate = time_storage(sample_.data_files(), seconds_ / 4)) {
      add({"cpu", "storage", storage_readers, *rate / sample_.stored_bytes_per_frame()});
    } else {
      result_.omissions.push_back({"storage", "these files cannot be shown to leave the memory"});
    }
  }

 private:
  struct Trial {
    Summary summary;
    double seconds = 0;
    double write_seconds = 0;  // of all the threads
    Energy energy;
  };

  void add(Rate rate) {
    if (observer_.stopped()) throw RunError("interrupted");
    result_.rates.push_back(std::move(rate));
  }

  Trial run_trial(Runner& runner, const std::shared_ptr<PreparedPlan>& prepared, int64_t rows,
                  EnergyMeter& meter) const {
    OpenJob open = {options_, nullptr,
                    Job(sample_, Grouping::even(frames_per_row_, rows * frames_per_row_)),
                    prepared};
    TimedSink sink(open_sink(options_.output, describe(options_, open.job, *recipe_, *plan_),
                             open.first_rows(), IfPresent::overwrite));
    meter.restart();
    const Stopwatch watch;
    const Summary summary =
        runner.run(open, sink, {observer_.notify, observer_.warn, {}, observer_.stop});
    sink.close();
    Trial trial = {summary, watch.seconds(), sink.thread_seconds(), meter.read()};
    if (!summary.error.empty()) throw RunError(summary.error);
    if (observer_.stopped()) throw RunError("interrupted");
    for (const DeviceUse& use : summary.devices) {
      if (!use.failure.empty()) throw RunError(use.name + " failed: " + use.failure);
    }
    if (!summary.failures.empty()) {
      const Failure& failure = summary.failures.front();
      throw RunError(fmt::format("index {} of {} can no longer be read: {}", failure.first_index,
                                 failure.file.string(), failure.cause));
    }
    return trial;
  }

  // Ever longer jobs warm the workers up, and show how many frames fill the time.
  Trial run_for(Runner& runner, double seconds, EnergyMeter& meter) const {
    const auto prepared = runner.prepare(plan_, {.adds_frames = frames_per_row_ > 1});
    const int64_t round = rows_per_round * runner.threads();
    const int64_t row_bytes = 2 * int64_t{sizeof(float)} * plan_->bins();
    const int64_t most_rows = std::min(most_result_bytes / row_bytes,
                                       sample_.promised_frames().value_or(0) / frames_per_row_);
    const int64_t most_rounds = std::max<int64_t>(1, most_rows / round);
    int64_t rounds = 1;
    Trial trial = run_trial(runner, prepared, round, meter);
    if (trial.seconds > std::max(seconds, 2.0)) return trial;
    do {
      const double wanted = 0.75 * seconds / trial.seconds * static_cast<double>(rounds);
      rounds = std::clamp<int64_t>(std::llround(wanted) + 1, 1, most_rounds);
      trial = run_trial(runner, prepared, rounds * round, meter);
    } while (trial.seconds < 0.5 * seconds && rounds < most_rounds);
    return trial;
  }

  void measure_whole(const Devices& devices, int threads, double seconds) {
    Options options = options_;
    options.threads = threads;
    options.devices.assign(devices.cpu ? 1 : 0, "cpu");
    if (!devices.cpu) options.kernel.clear();
    EnergyMeter meter;
    for (const Gpu& gpu : devices.gpus) {
      options.devices.push_back(gpu.name());
      if (threads == threads_) meter.watch(gpu);
    }
    const std::string name = fmt::format("{}", fmt::join(options.devices, ","));
    if (threads == 1 || options.devices.size() > 1) observer_.notify("measuring " + name);
    Runner runner(device_request(options));
    const Trial trial = run_for(runner, seconds, meter);

    std::vector<std::string> kernels;
    for (const DeviceUse& use : trial.summary.devices) kernels.push_back(use.kernel);
    const auto frames = static_cast<double>(trial.summary.frames);
    add({name, "whole", threads, frames / trial.seconds, fmt::format("{}", fmt::join(kernels, ",")),
         threads == threads_ ? std::optional(trial.energy) : std::nullopt, trial.summary.frames});
    add({name, "write", threads, frames * threads / trial.write_seconds});
  }

  Options options_;
  const Sample& sample_;
  std::shared_ptr<const Recipe> recipe_;
  std::shared_ptr<const Plan> plan_;
  int64_t frames_per_row_;
  int threads_;
  double seconds_;
  const Observer& observer_;
  BenchResult& result_;
};

void check_bench(const Options& options, const BenchOptions& bench) {
  if (!(bench.seconds > 0 && bench.seconds <= 3600)) {
    throw InputError("--seconds must be above 0, and at most 3600");
  }
  if (!bench.workload.empty() && !options.inputs.empty()) {
    throw InputError("--workload makes its own frames, so it cannot go with an input");
  }
  Options complete = options;
  complete.inputs.emplace_back();
  check_options(complete);
}

// Returns the stack's name.
std::string use_synthetic_stack(Options& options, const BenchOptions& bench,
                                const fs::path& folder) {
  SynthOptions synth = {.folder = folder};
  if (!bench.workload.empty()) synth.workload = bench.workload;
  if (synth.workload == "sparse") synth.frames *= 4;  // they are small, and must not fit the cache
  if (options.frames.stop.value_or(0) > 0) synth.frames = options.frames.stop.value_or(0);
  const SyntheticStack stack = write_synthetic_stack(synth);
  options.inputs = {stack.files.front()};
  if (options.poni.empty() && !options.geometry) options.poni = stack.poni;
  return "synthetic " + synth.workload;
}

std::string name_inputs(const std::vector<std::string>& inputs) {
  return inputs.size() == 1 ? inputs[0]
                            : fmt::format("{} and {} more", inputs[0], inputs.size() - 1);
}

}  // namespace

BenchResult run_benchmark(Options options, const BenchOptions& bench, const Observer& observer) {
  const ScratchFolder scratch(bench.scratch);
  options.output = scratch.path() / "result.h5";
  check_bench(options, bench);
  // Refuses the devices that a run would refuse.
  std::optional<Runner> asked_for(std::in_place, device_request(options));
  const int threads = asked_for->threads();
  BenchResult result;
  result.input = options.inputs.empty() ? use_synthetic_stack(options, bench, scratch.path())
                                        : name_inputs(options.inputs);
  if (options.map || options.map_by || !options.monitor.empty()) {
    observer.notify("a map and a monitor cost no time for each frame, and are left out");
    for (const char* name : {"map", "snake", "monitor", "monitor-range"})
      find_option(name).set(options, {});
  }

  hold_geometry(options, observer.notify);
  require_one_geometry(options, "ringsum bench");
  OpenJob open = open_files(*asked_for, options, observer);
  result.setup_seconds = open.seconds();
  asked_for.reset();
  open.prepared->loaded.reset();  // which frees the cards

  const std::vector<fs::path> files = open.source->files();
  protect_inputs(options, {files.begin(), files.end()}, {});

  const Sample sample(open.job, observer.warn);
  result.frames = sample.distinct_frames();
  result.shape = sample.shape();
  result.bytes_per_frame = sample.stored_bytes_per_frame();
  const Devices devices = devices_to_measure(options);
  Bench measurer(open, sample, threads, bench.seconds, observer, result);
  if (devices.cpu) measurer.measure_cpu();
  for (const Gpu& gpu : devices.gpus) {
    if (result.widest(gpu.name(), "whole") == nullptr) measurer.measure_card(gpu);
  }
  measurer.measure_together(devices);
  measurer.measure_storage();  // last, as it empties the cache
  return result;
}

}  // namespace ringsum

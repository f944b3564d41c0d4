// The `integrate` command: signals in, and the run's outcome out in words.
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "output/name_template.hpp"
#include "run/file_job.hpp"
#include "run/protect_inputs.hpp"

namespace ringsum {
namespace {

constexpr size_t most_failures_shown = 20;

std::atomic<bool> stop_requested = false;
// Never destroyed, as closing a GPU in order takes a tenth of a second.
Runner* command_runner = nullptr;

// A second Ctrl-C kills at once, which the output also survives.
void stop_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action = {};
    sigaction(signal, nullptr, &action);
    if (signal == SIGHUP && action.sa_handler == SIG_IGN) continue;  // under nohup
    action.sa_handler = [](int) { stop_requested = true; };
    action.sa_flags = SA_RESTART | (signal == SIGINT ? SA_RESETHAND : 0);
    sigaction(signal, &action, nullptr);
    // A launcher's blocked signals are inherited.
    sigset_t just_this;
    sigemptyset(&just_this);
    sigaddset(&just_this, signal);
    pthread_sigmask(SIG_UNBLOCK, &just_this, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

std::string describe(const Failure& failure) {
  const std::string place =
      failure.file.string() + (failure.dataset.empty() ? "" : "::" + failure.dataset);
  const char* what =
      failure.status == FrameStatus::bad_monitor ? "flagged" : status_name(failure.status);
  if (failure.count == 1) {
    return fmt::format("frame {} (index {} of {}) is {}: {}", failure.first_number,
                       failure.first_index, place, what, failure.cause);
  }
  return fmt::format("frames {} to {} (indices {} to {} of {}) are {}: {}", failure.first_number,
                     failure.last_number, failure.first_index, failure.last_index, place, what,
                     failure.cause);
}

std::string describe_devices(const std::vector<DeviceUse>& uses) {
  std::string text;
  if (!uses.empty() && uses.back().rank > 0) {
    const auto cpus = std::ranges::count(uses, "cpu", &DeviceUse::name);
    text = counted(uses.back().rank + 1, "rank");
    return fmt::format("{} ({} with the CPU, {})", text, cpus,
                       counted(std::ssize(uses) - cpus, "GPU"));
  }
  for (const DeviceUse& use : uses) {
    text += fmt::format("{}{} ({}, {}{}{})", text.empty() ? "" : " and ", use.name, use.kernel,
                        counted(use.threads, "thread"),
                        uses.size() > 1 ? ", " + counted(use.frames, "frame") : "",
                        use.failure.empty() ? "" : ", failed");
  }
  return text;
}

}  // namespace

std::string closing_line(const Summary& summary) {
  const std::string devices = describe_devices(summary.devices);
  int64_t frames = 0;
  for (const DeviceUse& use : summary.devices) frames += use.frames;
  const std::string share =
      summary.frames_ok == summary.frames ? "" : fmt::format("{} of ", summary.frames_ok);
  const std::string resumed =
      summary.frames_resumed == 0 ? "" : fmt::format(" ({} earlier)", summary.frames_resumed);
  if (summary.devices.empty()) return "nothing was left to do";
  return fmt::format("{}{} integrated{} in {:.2f} s, {:.1f} frames/s, on {}; {}", share,
                     counted(summary.frames, "frame"), resumed, summary.seconds,
                     static_cast<double>(frames) / summary.seconds, devices, summary.device_reason);
}

int exit_status(const Summary& summary) {
  if (!summary.error.empty() || summary.frames_not_done() > 0) return exit_failed;
  return summary.frames_failed > 0 ? exit_frames_lost : exit_ok;
}

void tell_failures(const Summary& summary, const char* advice, Console& console) {
  int64_t untold = summary.frames_failed;
  for (size_t at = 0; at < std::min(summary.failures.size(), most_failures_shown); ++at) {
    console.warning(describe(summary.failures[at]));
    untold -= summary.failures[at].count;
  }
  if (untold > 0) {
    console.warning(fmt::format("{} failed {}{}",
                                counted(untold, summary.failures.empty() ? "frame" : "more frame"),
                                summary.failures.empty() ? "in an earlier run" : "too",
                                summary.failures.empty() ? "" : advice));
  }
}

Observer console_observer(Console& console) {
  stop_on_signals();
  return {.notify = [&](const std::string& text) { console.note(text); },
          .warn = [&](const std::string& text) { console.warning(text); },
          .progress = [&](Progress progress) { console.progress(progress); },
          .stop = &stop_requested};
}

Runner& make_command_runner(DeviceRequest request) {
  return *(command_runner = new Runner(std::move(request)));
}

int run_integrate(Options options, Console& console) {
  const Observer observer = console_observer(console);
  if (options.dry_run) options.devices = {"cpu"};  // no GPU need start
  DeviceRequest request = device_request(options);
  std::shared_ptr<EnergyMeter> meter;  // shared, as a GPU's start may outlast the run
  if (!options.report.empty()) {
    protect_inputs(options, {}, {});
    check_report(options.report);
    meter = std::make_shared<EnergyMeter>();
    request.on_start = [meter](const Gpu& gpu) { meter->watch(gpu); };
  }
  const bool has_many = NameTemplate(options.output).has_fields();
  if (!has_many) check_output_free(options);
  Runner& runner = make_command_runner(std::move(request));
  runner.start();
  hold_geometry(options, observer.notify);
  const auto energy = [&] { return meter ? meter->read() : Energy(); };
  if (has_many) return run_jobs(runner, std::move(options), observer, console, energy);

  OpenJob open = open_files(runner, options, observer);
  if (options.dry_run) {
    const PlannedOutput planned = plan_output(open);
    print_plan({options.output, options.inputs, planned.action, planned.reason, {}, {}});
    return exit_ok;
  }
  const Summary summary = run_to_file(runner, open, observer);
  return conclude(options, summary, console, energy());
}

int leave(int status) {
  const bool has_gpu = command_runner != nullptr && command_runner->has_gpu();
  if (!has_gpu && !gpus_are_starting() && !energy_counters_are_starting()) return status;
  std::fflush(nullptr);
  std::_Exit(status);
}

int conclude(const Options& options, const Summary& summary, Console& console,
             const Energy& energy) {
  tell_failures(summary, "; --report and a NeXus output name them all", console);
  if (summary.rows < summary.frames && summary.frames_failed > 0) {
    console.warning(fmt::format("{}: {} of {} are whole",
                                options.skip_flagged
                                    ? "flagged frames are left out of their rows"
                                    : "without --skip-flagged a row needs all of its frames",
                                summary.rows_ok, counted(summary.rows, "row")));
  }
  if (!summary.error.empty()) console.error(summary.error);
  if (summary.frames_not_done() > 0) {
    console.error(fmt::format("{} with {} not done; to go on, run it again with --resume{}",
                              summary.error.empty() ? "interrupted" : "stopped",
                              counted(summary.frames_not_done(), "frame"),
                              options.overwrite ? " in place of --overwrite" : ""));
  }
  console.note(closing_line(summary));
  const int status = exit_status(summary);
  if (!options.report.empty()) save_report(options.report, run_report(summary, energy, status));
  return status;
}

}  // namespace ringsum

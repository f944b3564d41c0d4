// The `live` command: a JSON line for each scan on standard output, and the rate on the terminal.
#include "live/live.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <deque>

#include "cli/commands.hpp"
#include "cli/guard.hpp"
#include "cli/report.hpp"

namespace ringsum {
namespace {

constexpr size_t statuses_in_rate = 20;

// A reader that has gone must not end the run.
void print_line(const std::string& line) {
  std::fputs((line + '\n').c_str(), stdout);
  std::fflush(stdout);
}

int status_of_scan(const LiveScan& scan) {
  if (!scan.refusal.empty()) return exit_frames_lost;
  return scan.was_interrupted ? exit_failed : exit_status(scan.summary);
}

void tell_scan(const LiveScan& scan, Console& console) {
  const std::string output = scan.output.string();
  tell_failures(scan.summary, "; the output names them all", console);
  if (!scan.refusal.empty()) {
    console.error(fmt::format("{} is refused: {}", scan.name, scan.refusal));
  } else if (!scan.summary.error.empty()) {
    console.error(fmt::format("{} is not finished: {}", output, scan.summary.error));
  } else if (scan.was_interrupted) {
    console.error(fmt::format("interrupted within {}; {} has {}", scan.name, output,
                              counted(scan.summary.frames_ok, "integrated frame")));
  } else {
    console.note(fmt::format("{}: {}", output,
                             scan.was_up_to_date ? "up to date" : closing_line(scan.summary)));
  }
  print_line(live_report(scan, status_of_scan(scan)));
}

class StatusLine {
 public:
  std::string operator()(const LiveStatus& status) {
    const Clock::time_point now = Clock::now();
    recent_.emplace_back(now, status.frames_done);
    if (recent_.size() > statuses_in_rate) recent_.pop_front();
    const double seconds = std::chrono::duration<double>(now - recent_.front().first).count();
    const double rate = seconds > 0 ? (status.frames_done - recent_.front().second) / seconds : 0;
    return fmt::format(
        "{}: {:.0f} frames/s, {} done, {} waiting{}, {} lost",
        status.scan ? fmt::format("scan {}", *status.scan) : "no scan", rate, status.frames_done,
        status.frames_waiting,
        status.bytes_waiting > 0 ? fmt::format(" ({:.0f} MB)", status.bytes_waiting / 1e6) : "",
        status.frames_lost);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::deque<std::pair<Clock::time_point, int64_t>> recent_;
};

}  // namespace

int run_live_command(Options options, const LiveOptions& live, Console& console) {
  const Observer observer = console_observer(console);
  guard_until(observer.stop);
  check_live(options, live);
  Runner& runner = make_command_runner(device_request(options));
  hold_geometry(options, observer.notify);
  hold_images(options);

  StatusLine line;
  std::string told_error;
  const LiveObserver events = {
      .ready = [] { print_line(R"({"event":"ready"})"); },
      .ended =
          [&](const LiveScan& scan) {
            told_error = scan.summary.error;
            tell_scan(scan, console);
          },
      .status =
          [&](const LiveStatus& status) { console.status(line(status), status.scan.has_value()); }};
  const LiveSummary summary = run_live(runner, options, live, observer, events);

  if (!summary.error.empty() && summary.error != told_error) console.error(summary.error);
  console.note(fmt::format("{} ({} refused), {} ({} lost), {} discarded",
                           counted(summary.scans, "scan"), summary.scans_refused,
                           counted(summary.frames, "frame"), summary.frames_failed,
                           counted(summary.messages_discarded, "message")));
  if (!summary.error.empty() || summary.scans_unfinished > 0) return exit_failed;
  const int64_t losses = summary.frames_failed + summary.scans_refused + summary.messages_discarded;
  return losses > 0 ? exit_frames_lost : exit_ok;
}

}  // namespace ringsum

// `integrate` with fields in the output's name: what became of each job, and of them all.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <chrono>
#include <map>

#include "cli/commands.hpp"
#include "cli/report.hpp"
#include "run/job_list.hpp"

namespace ringsum {
namespace {

using Action = JobResult::Action;

std::string name_scans(const JobResult& job) {
  if (job.scans.size() == 1) return job.scans[0];
  return fmt::format("{} and {} more", job.scans.at(0), job.scans.size() - 1);
}

// How many outputs were finished or replaced, by the words that say so and why.
using Redone = std::map<std::string, int64_t>;

// A changed setting is the same reason for every output, and would bury the warnings.
void tell_job(const JobResult& job, Redone& redone, Console& console) {
  const std::string output = job.output.string();
  const Summary& summary = job.summary;
  if (job.action == Action::refuse) {
    console.error(fmt::format("{} is refused: {}", name_scans(job), job.reason));
  } else if (!summary.error.empty()) {
    console.error(fmt::format("{} is not finished: {}", output, summary.error));
  } else if (job.action != Action::create && job.action != Action::skip &&
             summary.frames_not_done() == 0) {
    const std::string what =
        fmt::format("{}: {}", job.action == Action::finish ? "finished" : "replaced", job.reason);
    if (redone[what]++ == 0) console.note(fmt::format("{} is {}", output, what));
  }
  if (summary.frames_failed == 0) return;
  if (!summary.failures.empty()) tell_failures(summary, "", console);
  console.warning(
      fmt::format("{} has {}", output, counted(summary.frames_failed, "flagged frame")));
}

void add_job(const Summary& job, Summary& all) {
  for (const auto count :
       {&Summary::frames, &Summary::frames_ok, &Summary::frames_resumed, &Summary::frames_failed,
        &Summary::rows, &Summary::rows_ok, &Summary::overloads}) {
    all.*count += job.*count;
  }
  all.failures.insert(all.failures.end(), job.failures.begin(), job.failures.end());
  all.numa_nodes = std::max(all.numa_nodes, job.numa_nodes);
  if (!job.device_reason.empty()) all.device_reason = job.device_reason;
  if (all.error.empty()) all.error = job.error;
}

std::string count_jobs(const std::vector<JobResult>& jobs, size_t listed, bool is_dry) {
  constexpr std::array done = {"created", "finished", "replaced", "up to date", "refused"};
  constexpr std::array to_do = {"to create", "to finish", "to replace", "up to date", "refused"};
  std::array<size_t, done.size()> counts = {};
  size_t left = listed;
  for (const JobResult& job : jobs) {
    if (!job.summary.error.empty() || job.summary.frames_not_done() > 0) continue;
    ++counts.at(static_cast<size_t>(job.action));
    --left;
  }
  std::vector<std::string> parts;
  for (size_t action = 0; action < counts.size(); ++action) {
    if (counts[action] > 0)
      parts.push_back(fmt::format("{} {}", counts[action], (is_dry ? to_do : done)[action]));
  }
  if (left > 0) parts.push_back(fmt::format("{} not done", left));
  return fmt::format("{}: {}", counted(int64_t(listed), "job"), fmt::join(parts, ", "));
}

int status_of_all(const std::vector<JobResult>& jobs, size_t listed, const Summary& all) {
  if (jobs.size() < listed || exit_status(all) == exit_failed) return exit_failed;
  const auto refused = std::ranges::count(jobs, Action::refuse, &JobResult::action);
  if (refused == std::ssize(jobs)) return exit_refused;
  const bool falls_short =
      std::ranges::any_of(jobs, [](const JobResult& job) { return !job.shortfalls.empty(); });
  return refused > 0 || falls_short ? exit_frames_lost : exit_status(all);
}

}  // namespace

void print_plan(const JobResult& job) {
  const std::string reason = job.summary.error.empty() ? job.reason : job.summary.error;
  fmt::print("{:<7} {}\n", job.summary.error.empty() ? name(job.action) : "fail",
             printable(fmt::format("{} from {}{}{}", job.output.string(), name_scans(job),
                                   reason.empty() ? "" : ": ", reason)));
}

int run_jobs(Runner& runner, Options options, const Observer& observer, Console& console,
             const std::function<Energy()>& energy) {
  const auto start = std::chrono::steady_clock::now();
  const auto seconds = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  hold_images(options);
  JobList list({std::shared_ptr<void>(), &runner}, options, observer);
  Summary all;
  all.setup_seconds = seconds();
  std::vector<JobResult> jobs;
  Redone redone;
  while (std::optional<JobResult> job = list.next(observer)) {
    options.dry_run ? print_plan(*job) : tell_job(*job, redone, console);
    add_job(job->summary, all);
    jobs.push_back(std::move(*job));
  }
  for (const auto& [what, count] : redone) {
    if (count > 1)
      console.note(fmt::format("{} more {} {}", count - 1, count == 2 ? "is" : "are", what));
  }
  all.devices = list.devices();
  all.seconds = seconds();

  const int status = status_of_all(jobs, list.size(), all);
  if (status == exit_failed && !options.dry_run) {
    console.error(fmt::format("{}; to go on, run it again with --update{}",
                              observer.stopped() ? "interrupted" : "not all jobs are done",
                              options.overwrite ? " in place of --overwrite"
                              : options.resume  ? " in place of --resume"
                                                : ""));
  }
  console.note(count_jobs(jobs, list.size(), options.dry_run));
  if (!all.devices.empty()) console.note(closing_line(all));
  if (!options.report.empty() && !options.dry_run)
    save_report(options.report, run_report(all, energy(), status, jobs));
  return status;
}

}  // namespace ringsum

#include "run/job_list.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "common/input_file.hpp"
#include "common/input_name.hpp"
#include "common/parallel.hpp"
#include "hdf5/watch.hpp"
#include "options/check.hpp"
#include "options/meaning.hpp"
#include "output/name_template.hpp"
#include "ringsum/error.hpp"
#include "run/check_series.hpp"
#include "run/joined_jobs.hpp"
#include "run/protect_inputs.hpp"
#include "source/files/series.hpp"

namespace ringsum {
namespace {

using Action = JobResult::Action;

// A group is opened at once, and its short jobs share batches.
constexpr int64_t group_frames_per_thread = 256;  // so that its last, partial batches matter little
constexpr size_t most_jobs_in_group = 64;
constexpr int descriptors_of_an_output = 4;  // at most, and one for each part
constexpr int closing_threads = 16;          // they mostly wait for the storage

Fields fields_of(const ListedScan& scan) {
  return {
      {"folder", scan.folder}, {"stem", scan.stem}, {"scan", scan.number}, {"camera", scan.camera}};
}

std::filesystem::path output_of(const ListedScan& scan, const std::filesystem::path& given) {
  const NameTemplate name(given);
  Fields fields = fields_of(scan);
  std::filesystem::path output = name.fill(fields);
  if (!scan.is_image_series || output_format(given) == OutputFormat::nexus ||
      given.filename().string().find("{stem}") == std::string::npos) {
    return output;
  }
  // The text sink names each row's file after its image.
  fields["stem"] = std::string("{stem}");
  return output.replace_filename(name.fill(fields).filename());
}

void refuse_one_input_for_all(const Options& options) {
  if (!options.merge_with.empty()) {
    throw InputError(
        "the input of --merge-with belongs to one job, and the output's name makes several; give "
        "a name without fields");
  }
  for (const PerFrame& monitor : monitors_of(options)) {
    const auto* name = std::get_if<std::string>(&monitor);
    if (!std::holds_alternative<std::vector<double>>(monitor) &&
        (name == nullptr || !names_a_file(*name)))
      continue;
    throw InputError(
        "a monitor in a file or an array belongs to one job, and the output's name makes several; "
        "name a counter that each scan has, or choose one job with --scans");
  }
}

SourceOptions checked_inputs(const Options& options) {
  check_options(options);
  protect_inputs(options, {}, {});
  // A slip in the name shows before the search, which may be long.
  NameTemplate(options.output).fill(fields_of({}));
  hdf5::begin_many_jobs();
  return source_options(options);
}

}  // namespace

const char* name(JobResult::Action action) {
  constexpr std::array names = {"create", "finish", "replace", "skip", "refuse"};
  return names.at(static_cast<size_t>(action));
}

struct JobList::Opened {
  JobResult result;
  int64_t listed_frames = 0;
  std::vector<std::string> notices, warnings;
  // Both only if there is work to do.
  std::optional<OpenJob> open;
  std::optional<PlannedOutput> planned;

  std::mutex mutex;  // held while the sink is opened
  std::unique_ptr<Sink> sink;

  Observer observer() {
    return {[this](const std::string& text) { notices.push_back(text); },
            [this](const std::string& text) { warnings.push_back(text); },
            {}};
  }

  void refuse(const std::string& reason) {
    result.action = Action::refuse;
    result.reason = reason;
    result.summary = {};
  }

  // On first use, so that a run which is stopped leaves the outputs that it has not reached alone.
  Sink& open_sink() {
    const std::scoped_lock lock(mutex);
    if (sink) return *sink;
    if (result.action == Action::refuse) throw InputError(result.reason);
    try {
      hdf5::begin_output(result.output);
      std::error_code ignored;  // opening the output says why
      std::filesystem::create_directories(result.output.parent_path(), ignored);
      sink = open_output(open.value(), planned.value(), observer());
    } catch (const InputError& error) {
      refuse(error.what());
      throw;
    }
    return *sink;
  }
};

JobList::~JobList() { is_over_ = true; }

JobList::JobList(std::shared_ptr<Runner> runner, Options options, const Observer& observer)
    : runner_(std::move(runner)),
      options_(std::move(options)),
      scans_(checked_inputs(options_), observer.notify, observer.warn) {
  const std::vector<ListedScan>& scans = scans_.scans();
  std::map<std::filesystem::path, size_t> places;
  for (size_t index = 0; index < scans.size(); ++index) {
    const ListedScan& scan = scans[index];
    const std::filesystem::path output = output_of(scan, options_.output);
    const auto [place, is_new] = places.try_emplace(output.lexically_normal(), jobs_.size());
    if (is_new) jobs_.push_back({output, {}});
    jobs_[place->second].scans.push_back(index);
    jobs_[place->second].frames += scan.frames;
    progress_.total += scan.frames;
  }
  if (jobs_.size() > 1) refuse_one_input_for_all(options_);
  // Each job names its own scans, so that its output does not depend on how they were found.
  options_.inputs.clear();
  options_.recursive = false;
  options_.scans.clear();
}

// It writes nothing.
std::unique_ptr<JobList::Opened> JobList::open_job(const Listed& listed) {
  auto job = std::make_unique<Opened>();
  JobResult& result = job->result;
  result.output = listed.output;
  job->listed_frames = listed.frames;
  const Observer observer = job->observer();
  try {
    Options options = options_;
    options.output = listed.output;
    for (const size_t index : listed.scans) {
      const ListedScan& scan = scans_.scans()[index];
      result.scans.push_back(scan.name);
      if (!scan.shortfall.empty()) result.shortfalls.push_back(scan.shortfall);
      options.inputs.insert(options.inputs.end(), scan.inputs.begin(), scan.inputs.end());
    }
    if (hdf5::was_output_begun(listed.output)) {
      options.update = true;
      options.overwrite = options.resume = false;
    }
    std::error_code ignored;
    if (std::filesystem::exists(listed.output.parent_path() / ".", ignored))
      check_output_free(options);
    OpenJob open = runner_->open(
        std::move(options), scans_.open(listed.scans, observer.notify, observer.warn), observer);
    const Scan& first = static_cast<const Series&>(*open.source).scans().front();
    check_shared_geometry(open.options, geometry_watch_(first));
    PlannedOutput planned = plan_output(open);
    result.action = planned.action;
    result.reason = planned.reason;
    result.summary = planned.summary;
    if (planned.action == Action::skip || options_.dry_run) return job;
    // Until it has run.
    result.summary.frames = open.job.grouping.frames();
    result.summary.rows = open.job.grouping.rows();
    job->open = std::move(open);
    job->planned = std::move(planned);
  } catch (const InputError& error) {
    job->refuse(error.what());
  } catch (const std::exception& error) {
    result.summary.error = error_text(error);
  }
  return job;
}

JobList::Group JobList::open_group() {
  Group group;
  int64_t frames = 0;
  const uint64_t most_descriptors = most_open_files() / 4;  // the inputs need theirs
  uint64_t descriptors = 0;
  while (next_to_open_ < jobs_.size() && group.size() < most_jobs_in_group &&
         descriptors < most_descriptors && frames < group_frames_per_thread * runner_->threads() &&
         !is_over_) {
    const std::optional<OpenJob>& open = group.emplace_back(open_job(jobs_[next_to_open_++]))->open;
    if (!open) continue;
    frames += open->job.grouping.frames();
    descriptors += descriptors_of_an_output + group.back()->planned.value().most_parts;
    // Each job keeps its plan alive, so a group has at most two.
    const auto first =
        std::ranges::find_if(group, [](const auto& job) { return job->open.has_value(); });
    if (!can_join((*first)->open.value(), *open)) break;
  }
  return group;
}

void JobList::add_devices(const std::vector<DeviceUse>& uses) {
  for (const DeviceUse& use : uses) {
    const auto known = std::ranges::find(devices_, use.name, &DeviceUse::name);
    if (known == devices_.end()) {
      devices_.push_back(use);
      continue;
    }
    known->frames += use.frames;
    known->threads = std::max(known->threads, use.threads);
    known->failure = use.failure;
  }
}

void JobList::run_together(std::span<std::unique_ptr<Opened>> jobs, const Observer& observer) {
  std::vector<JobPart> parts;
  std::vector<Opened*> running;
  for (const std::unique_ptr<Opened>& job : jobs) {
    try {
      const bool is_fresh = jobs.size() > 1 && job->result.action != Action::finish;
      const OpenJob& open = job->open.value();
      parts.push_back(
          {&open,
           is_fresh ? std::vector<bool>(open.job.grouping.rows()) : job->open_sink().rows_done(),
           [&own = *job](const Rows& rows) { own.open_sink().write(rows); },
           wanted_chunks(open.options.output, job->planned.value().description)});
      running.push_back(job.get());
    } catch (const std::runtime_error& error) {
      if (job->result.action != Action::refuse) job->result.summary.error = error.what();
    }
  }
  if (parts.empty()) return;
  if (jobs.size() == 1) {
    parts[0].summary = runner_->run(running[0]->open.value(), *running[0]->sink, observer);
    add_devices(parts[0].summary.devices);
  } else {
    add_devices(run_joined(*runner_, parts, observer).devices);
  }
  parallel_for(std::ssize(parts), closing_threads, [&](int64_t at, int) {
    Opened& job = *running[at];
    if (job.result.action == Action::refuse) return;
    job.result.summary = std::move(parts[at].summary);
    if (job.sink) close_output(job.open.value(), *job.sink, job.result.summary);
  });
}

void JobList::run_group(Group& group, const Observer& observer) {
  const auto tell = [&] {
    for (const std::unique_ptr<Opened>& job : group) {
      for (const std::string& text : std::exchange(job->notices, {})) {
        if (notices_.insert(text).second) observer.notify(text);
      }
      for (const std::string& text : std::exchange(job->warnings, {})) observer.warn(text);
    }
  };
  tell();
  // Those with work to do, in order, come first.
  std::vector<const Opened*> order;
  for (const std::unique_ptr<Opened>& job : group) order.push_back(job.get());
  const auto end = std::stable_partition(group.begin(), group.end(),
                                         [](const auto& job) { return job->open.has_value(); });
  for (auto idle = end; idle != group.end(); ++idle) progress_.total -= (*idle)->listed_frames;

  Observer overall = observer;
  if (observer.progress) {
    overall.progress = [&](Progress own) {
      observer.progress(
          {progress_.done + own.done, std::max(progress_.total, progress_.done + own.total)});
    };
  }
  for (auto first = group.begin(); first != end;) {
    const auto last = std::find_if(first + 1, end, [&](const auto& job) {
      return !can_join((*first)->open.value(), job->open.value());
    });
    if (!observer.stopped()) run_together({first, last}, overall);
    for (; first != last; ++first) progress_.done += (*first)->listed_frames;
  }
  tell();
  for (const Opened* job : order) results_.push_back(job->result);
}

std::optional<JobResult> JobList::next(const Observer& observer) {
  if (results_.empty() && !observer.stopped()) {
    Group group = opening_.valid() ? opening_.get() : open_group();
    if (next_to_open_ < jobs_.size()) {
      // Deferred only if the system refuses a thread.
      opening_ = std::async(std::launch::async | std::launch::deferred, &JobList::open_group, this);
    }
    run_group(group, observer);
  }
  if (results_.empty()) return std::nullopt;
  JobResult result = std::move(results_.front());
  results_.pop_front();
  return result;
}

}  // namespace ringsum

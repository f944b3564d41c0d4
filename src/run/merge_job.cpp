#include "run/merge_job.hpp"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "engine/batch_rows.hpp"
#include "options/meaning.hpp"
#include "options/record.hpp"
#include "options/table.hpp"
#include "ringsum/error.hpp"
#include "run/check_merge.hpp"
#include "run/further_detectors.hpp"
#include "run/job_geometries.hpp"

namespace ringsum {
namespace {

// From so many frames on, a plan repays the sorting of its weights.
constexpr int64_t frames_that_repay_sorting = 3;

// Says which detector a refusal is about.
template <class Step>
auto for_detector(size_t detector, const Step& step) try {
  return step();
} catch (const InputError& error) {
  if (detector == 0) throw;
  throw InputError(fmt::format("--merge-with, detector {}: {}", detector + 1, error.what()));
}

void require_finished(const Source& source) {
  if (source.wait_beyond(0, {}).is_final) return;
  throw InputError(
      "the axes depend on every frame's geometry, so the input must be finished first");
}

void check_frame_count(const Source& own, const Source& first) {
  require_finished(own);
  if (own.promised_frames() == first.promised_frames()) return;
  throw InputError(fmt::format(
      "it has {} frames, but the first detector has {}; each needs one for every exposure",
      own.promised_frames().value_or(0), first.promised_frames().value_or(0)));
}

// The job's monitor is taken from the detector's own input, or else from the first detector's.
Job job_of_frames(Options own, const Source& source, const Options& options, const Job& first,
                  const Notify& notify) {
  for (const char* name : {"sum", "merge", "map", "snake"}) find_option(name).set(own, {});
  own.skip_flagged = false;
  const auto keep_quiet = [](const std::string&) {};  // the first's job has said the same
  if (&source == first.source) {
    own.trust.geometry = true;  // checked already
  } else {
    try {
      return make_job(own, source, keep_quiet);
    } catch (const InputError& error) {
      if (!first.has_monitor() || monitors_of(own) != monitors_of(options)) throw;
      notify(fmt::format("{}; the first detector's monitor serves for it", error.what()));
    }
  }
  if (first.has_monitor()) {
    find_option("monitor").set(own, {});
    own.monitor_values.assign(source.promised_frames().value_or(0), NAN);
    for (int64_t frame = 0; frame < first.grouping.frames(); ++frame) {
      own.monitor_values[first.number(frame)] = first.monitor(frame);
    }
  }
  return make_job(own, source, keep_quiet);
}

void mark_unknown_poses(const std::vector<int32_t>& poses, Job& job) {
  if (std::ranges::find(poses, Poses::unknown) == poses.end()) return;
  for (const int32_t pose : poses) job.lacks_geometry.push_back(pose == Poses::unknown);
}

template <class Values>
std::string crc_line(const std::string& name, const Values& values) {
  const auto* bytes = reinterpret_cast<const Bytef*>(values.data());
  return fmt::format("{}: CRC-32 {:08x}", name,
                     crc32_z(0, bytes, values.size() * sizeof values[0]));
}

// A further detector's values are listed only where they differ from those before.
void describe_values(std::vector<Motor> values, size_t detector, JobGeometries& facts) {
  for (Motor& motor : values) {
    const auto is_the_same = [&](const Motor& other) {
      return other.name == motor.name && std::memcmp(other.values.data(), motor.values.data(),
                                                     motor.values.size() * sizeof(double)) == 0;
    };
    if (std::ranges::any_of(facts.values, is_the_same)) continue;
    if (std::ranges::count(facts.values, motor.name, &Motor::name) > 0) {
      motor.name += fmt::format("_{}", detector + 1);
    }
    facts.fingerprint.push_back(crc_line("the values of " + motor.name, motor.values));
    facts.values.push_back(std::move(motor));
  }
}

void fingerprint_detector(const Options& own, const std::optional<Job>& frames, size_t detector,
                          std::vector<std::string>& lines) {
  const std::string prefix = detector == 0 ? "" : fmt::format("detector {} ", detector + 1);
  if (has_goniometer(own)) {
    lines.push_back(crc_line(prefix + "goniometer", own.geometry->source->text));
  }
  if (detector == 0 || !frames) return;
  for (const std::string& line : record_options(own).fingerprint) {
    if (!line.starts_with("--frames")) lines.push_back(prefix + line);
  }
  if (!frames->has_monitor()) return;
  std::vector<double> monitor(frames->grouping.frames());
  for (int64_t at = 0; at < std::ssize(monitor); ++at) monitor[at] = frames->monitor(at);
  lines.push_back(crc_line(prefix + "monitor", monitor));
}

bool has_one_wavelength(const GeometrySet& set) {
  std::optional<double> first;
  for (size_t detector = 0; detector < set.keys().size(); ++detector) {
    for (const Pose& pose : set.keys()[detector].poses) {
      const auto own = pose.wavelength ? pose.wavelength : set.recipe(detector).geometry.wavelength;
      if (!first) first = own;
      // Two calibrations may spell one wavelength with different digits.
      if (own && first && std::abs(*own - *first) > 1e-6 * *first) return false;
    }
  }
  return true;
}

bool suits_direct_engine(const MergeJob& merge) {
  const GeometrySet& set = *merge.geometries;
  const Recipe& recipe = set.recipe(0);
  // The plans of detectors that stand still are kept for the next job.
  const auto moves = [](const GeometrySet::DetectorKey& key) { return key.poses.size() > 1; };
  return merge.frames_per_plan < frames_that_repay_sorting && !merge.kind.adds_frames &&
         std::ranges::any_of(set.keys(), moves) && is_linear(recipe.statistics) &&
         std::ranges::all_of(recipe.subentries,
                             [](const Subentry& one) { return is_linear(one.statistics); });
}

}  // namespace

bool merges_rows(const Options& options) { return options.merge || !options.merge_with.empty(); }

bool has_several_geometries(const Options& options) {
  return merges_rows(options) || has_poses(options);
}

void require_one_geometry(const Options& options, std::string_view caller) {
  if (!has_several_geometries(options)) return;
  const char* what = options.merge                 ? "--merge"
                     : !options.merge_with.empty() ? "--merge-with"
                     : has_goniometer(options)     ? "a goniometer that moves"
                                                   : "a wavelength or an angle for each frame";
  throw InputError(fmt::format(
      "{} works with one geometry, so it cannot take {}; `ringsum integrate` can", caller, what));
}

MergeJob open_merge_job(const Options& options, std::shared_ptr<const Source> source, Job& job,
                        DeviceSearch& devices, bool may_be_direct, LatestGeometrySet& latest,
                        const Observer& observer) {
  require_finished(*source);
  const size_t count = 1 + options.merge_with.size();
  MergeJob merge;
  merge.detectors.resize(count);
  merge.detectors[0].source = std::move(source);
  merge.kind = {.adds_frames = !merges_rows(options) && job.grouping.sums_frames(),
                .wants_sums = merges_rows(options)};
  std::vector<Options> all = {options};
  for (size_t at = 1; at < count; ++at) {
    for_detector(at, [&] {
      const MergedDetector& given = options.merge_with[at - 1];
      all.push_back(further_options(options, given, observer.notify));
      merge.detectors[at].source = open_further(given, all.back(), observer);
      check_frame_count(*merge.detectors[at].source, *job.source);
    });
  }
  check_motors(all);

  const auto facts = std::make_shared<JobGeometries>();
  std::vector<GeometrySet::DetectorKey> keys;
  int64_t plans = 0;
  for (size_t at = 0; at < count; ++at) {
    for_detector(at, [&] {
      MergeJob::OpenDetector& detector = merge.detectors[at];
      const Options& own = all[at];
      Poses poses =
          find_poses(own, *detector.source, *job.source, job.selection(), observer.notify);
      if (merges_rows(options)) {
        detector.frames.emplace(
            job_of_frames(own, *detector.source, options, job, observer.notify));
      }
      mark_unknown_poses(poses.of_frame, detector.frames ? *detector.frames : job);
      describe_values(std::move(poses.values), at, *facts);
      fingerprint_detector(own, detector.frames, at, facts->fingerprint);
      detector.pose_of_frame = std::move(poses.of_frame);
      plans += std::ssize(poses.distinct);
      const Options posed = at_pose(own, poses.distinct[0]);
      keys.push_back({{plan_settings(posed), own.geometry, setup_of(posed, *detector.source)},
                      own.masks_in_memory,
                      own.images_in_memory,
                      std::move(poses.distinct)});
    });
  }
  merge.frames_per_plan = job.grouping.frames() * int64_t(count) / plans;
  merge.geometries = latest.get(keys, [&] {
    std::vector<Recipe> recipes;
    recipes.reserve(count);
    for (size_t at = 0; at < count; ++at) {
      recipes.push_back(for_detector(at, [&] {
        return load_recipe(at_pose(all[at], keys[at].poses[0]), keys[at].plan.setup,
                           observer.notify);
      }));
    }
    return recipes;
  });
  check_merge(options, job, merge);

  GeometrySet& set = *merge.geometries;
  set.build_first_plans(devices.threads(), [&] {
    if (observer.stopped()) throw RunError("interrupted while the axes were sought");
  });
  merge.is_direct = may_be_direct && suits_direct_engine(merge);
  merge.pool = merge.is_direct ? &set.direct_pool(devices.threads()) : &devices.pool();
  const auto first_plans = set.prepare_first_plans(*merge.pool, merge.kind);
  for (size_t at = 0; at < count; ++at) {
    merge.detectors[at].first_plan = first_plans[at];
    if (at > 0)
      facts->further.push_back({all[at], merge.detectors[at].source, first_plans[at]->recipe});
  }
  std::ranges::sort(facts->values, {}, &Motor::name);
  facts->has_one_wavelength = has_one_wavelength(set);
  job.geometries = facts;
  return merge;
}

}  // namespace ringsum

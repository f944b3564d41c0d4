// The set-up of a job with several geometries: merged detectors, or a geometry for each frame.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "ringsum/observer.hpp"
#include "run/geometry_set.hpp"
#include "run/job.hpp"
#include "schedule/device_search.hpp"

namespace ringsum {

// All below take options that have passed hold_geometry.

// Whether a row is the weighted mean of several geometries.
bool merges_rows(const Options& options);
bool has_several_geometries(const Options& options);

// For a caller that works with one plan. Throws InputError, naming it.
void require_one_geometry(const Options& options, std::string_view caller);

struct MergeJob {
  struct OpenDetector {
    std::shared_ptr<const Source> source;
    std::vector<int32_t> pose_of_frame;  // as Poses::of_frame
    std::optional<Job> frames;           // if rows are merged: a job with a row for each frame
    std::shared_ptr<PreparedPlan> first_plan;
  };

  std::vector<OpenDetector> detectors;
  std::shared_ptr<GeometrySet> geometries;
  BatchKind kind;
  DevicePool* pool = nullptr;  // the Runner's, or the set's own
  bool is_direct = false;      // it is the set's own
  int64_t frames_per_plan = 1;
};

// Opens the further detectors and finds the axes. It tells `job`, which is the first detector's, of
// the geometries. `may_be_direct` says that no GPU or kernel is named. Throws InputError, and
// RunError if it is stopped.
MergeJob open_merge_job(const Options& options, std::shared_ptr<const Source> source, Job& job,
                        DeviceSearch& devices, bool may_be_direct, LatestGeometrySet& latest,
                        const Observer& observer);

}  // namespace ringsum

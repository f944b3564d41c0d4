// Gathers what an output says about its run, and about its rows.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "output/description.hpp"
#include "plan/plan.hpp"
#include "ringsum/options.hpp"
#include "run/job.hpp"
#include "weights/recipe.hpp"

namespace ringsum {

// This is cheap, and all that a result in memory needs.
ResultLayout describe_layout(const Options& options, const Job& job, const Recipe& recipe,
                             const Plan& plan);

// What describe() works out from a recipe alone. It takes checksums of whole images, so it is kept
// with the plan for the next job.
struct RecipeRecord {
  std::once_flag once;
  std::string poni;
  std::vector<std::string> fingerprint;
};

Description describe(const Options& options, const Job& job, const Recipe& recipe, const Plan& plan,
                     RecipeRecord* kept = nullptr);

// Follows a job as it grows, on the thread that extends it.
class RowDescriber {
 public:
  // Of the job's rows since the last call. It may read the inputs. Throws InputError.
  RowFacts next(const Job& job);

 private:
  // Of one source.
  struct KnownParts {
    size_t files = 0;
    std::vector<std::pair<int32_t, int32_t>> places;  // of each part's file and dataset
  };
  struct KnownMotor {
    std::string name, units;
    bool has_values, stands;
  };

  DetectorFrames add_origins(const Source& source, const FrameSelection& taken, KnownParts& known,
                             RowFacts& facts);
  std::vector<int32_t> add_scans(const Job& job, FrameFacts& frames, RowFacts& facts);
  void add_motors(FrameFacts& frames, const std::vector<int32_t>& scans, RowFacts& facts);

  ListPlaces end_;  // of what has been described
  std::unordered_map<std::string, int32_t> files_, datasets_;
  std::vector<KnownParts> parts_;  // for each detector
  bool has_times_ = false;
  int32_t last_scan_ = -1;  // a place among the source's
  std::vector<KnownMotor> motors_;
};

}  // namespace ringsum

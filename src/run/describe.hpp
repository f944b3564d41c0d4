// Gathers what an output says about its run, and about its rows.
#pragma once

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
Description describe(const Options& options, const Job& job, const Recipe& recipe,
                     const Plan& plan);

// Follows a job as it grows, on the thread that extends it.
class RowDescriber {
 public:
  // Of the job's rows since the last call. It may read the inputs. Throws InputError.
  RowFacts next(const Job& job);

 private:
  struct KnownMotor {
    std::string name, units;
    bool has_values, stands;
  };

  void add_origins(const Job& job, const FrameFacts& frames, RowFacts& facts);
  std::vector<int32_t> add_scans(const Job& job, FrameFacts& frames, RowFacts& facts);
  void add_motors(FrameFacts& frames, const std::vector<int32_t>& scans, RowFacts& facts);

  ListPlaces end_;  // of what has been described
  std::unordered_map<std::string, int32_t> files_, datasets_;
  size_t source_files_ = 0;                         // how many of the source's are among them
  std::vector<std::pair<int32_t, int32_t>> parts_;  // the file and dataset of each of the source's
  int32_t last_scan_ = -1;                          // a place among the source's
  std::vector<KnownMotor> motors_;
};

}  // namespace ringsum

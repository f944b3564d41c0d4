// Decides which of the files that the inputs name make up the series, and opens those.
#pragma once

#include <string>
#include <vector>

#include "source/files/candidates.hpp"
#include "source/source.hpp"

namespace ringsum {

struct InputSurvey {
  std::vector<Scan> scans;  // at least one
  std::string refusal;      // if they can be described, but seem out of order or incomplete
};

// Each file that is left out is told of: to `warn` if it holds frames. Throws InputError.
InputSurvey survey(const SourceOptions& options, const Notify& notify, const Notify& warn);

// Its three steps. The first marks data files that count through a master, or that are among
// `data_files`, and second copies. The next takes the scans out of the candidates.
void count_files_once(std::vector<Candidate>& candidates,
                      const std::vector<std::filesystem::path>& data_files = {});
InputSurvey line_up(std::vector<Candidate>& candidates, const SourceOptions& options,
                    const Notify& notify, const Notify& warn);
void tell_of_scans(const std::vector<Scan>& scans, const Notify& notify, const Notify& warn);

void tell_first_few(const std::vector<std::string>& sentences, const Notify& notify);
bool is_named_like_frames(const std::filesystem::path& file);
// "run_" for run_master.h5 and run.nxs, with their folder.
std::string data_files_prefix(const std::filesystem::path& master);

}  // namespace ringsum

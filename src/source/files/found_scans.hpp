// Finds the scans for a ScanList.
#pragma once

#include <string>
#include <vector>

#include "source/files/candidates.hpp"
#include "source/files/scan.hpp"
#include "source/hdf5/bliss.hpp"
#include "source/scan_list.hpp"

namespace ringsum {

struct FoundScan {
  ListedScan listed;
  size_t argument = 0;
  std::filesystem::path file{};
  bool has_number = true;     // not so a file that cannot be read, which may hold any
  bool needs_choice = false;  // of the user; otherwise a refusal means that the scan is lost

  // A scan is either a group of a file of many, which is opened when it is wanted, or whole files.
  std::string entry{};
  hdf5::EntryFrames frames{};
  std::vector<Scan> files{};
};

// With `file`'s folder and stem.
FoundScan found_in(const Input& input, const std::filesystem::path& file);

// `entry` is where `group` leads, and `place` is that or a dataset in it.
FoundScan bliss_scan(const Input& input, const hdf5::Node& entry, const std::string& group,
                     const std::string& place, const SourceOptions& options);

// Gives a scan of whole files its stem and number, or else `position`. The stem ends before the
// count of a series' files. `is_series` says that there is one, though only its first file is
// there.
void name_after_files(FoundScan& found, int64_t position, bool is_series = false);
// The detector's group has the name, or a word of the file's name, or its folder.
bool is_of_camera(const Scan& scan, const std::string& camera);
// For what lies beside the frames of a searched folder: masks, means, previews and results. `first`
// is one of so many numbered `files`. Null for frames.
const char* why_foreign(const Candidate& first, size_t files);

// The scans of the files that are not Bliss's: masters, stacks and numbered series. `data_files`
// gives those that Bliss's scans are made of. Those without the camera have no `cameras`.
std::vector<FoundScan> find_file_scans(
    const std::vector<Input>& inputs, const SourceOptions& options,
    const std::function<std::vector<std::filesystem::path>()>& data_files, const Notify& warn);

// All scans of the inputs, in order. Throws InputError if an argument names nothing.
std::vector<FoundScan> find_scans(const SourceOptions& options, const Notify& warn);

}  // namespace ringsum

// The dataset files of ESRF's Bliss: a group for each scan, whose images Lima keeps in other files.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hdf5/node.hpp"
#include "source/scan_list.hpp"

namespace ringsum::hdf5 {

// 2 and 1 for "/2.1", and for "/sample_0001_2.1" as a proposal's file calls it.
struct BlissName {
  int64_t scan = 0, subscan = 0;
};
std::optional<BlissName> bliss_name(std::string_view group);

// The other groups of the same scan, whose counters have clocks of their own.
std::vector<Node> other_subscans(const Node& entry);

// Where Lima saves that scan's images.
std::filesystem::path lima_folder(const std::filesystem::path& dataset_file, int64_t scan);

// A scan's group, as far as it can be read without opening a data file.
struct EntryFrames {
  std::vector<std::string> cameras;
  // The rest is of the first camera.
  std::string dataset;   // where the frames are, or will be, from the root of the entry's file
  int64_t linked = 0;    // frames in it
  int64_t promised = 0;  // at least as many
  bool is_linked = false;
  ListedScan::State state = ListedScan::State::finished;
};

// Of all cameras, or only of the one that is named. Throws InputError.
EntryFrames read_bliss_entry(const Node& entry, const std::string& camera);

// The files that hold a dataset's pixels, other than its own; absent ones too.
std::vector<std::filesystem::path> data_files_of(const Node& dataset);

}  // namespace ringsum::hdf5

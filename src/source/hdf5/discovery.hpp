// Finding the images in an HDF5 file without being told where they are.
#pragma once

#include <string>
#include <vector>

#include "hdf5/node.hpp"

namespace ringsum::hdf5 {

// The path, from `start`, of the one dataset of frames below it, or of the group of numbered links
// that a DECTRIS master has instead. Throws NoFrames if there is none, and an InputError that lists
// them if there are several. `label` is how the user would name `start`.
std::string find_frames(const Node& start, const std::string& label);

// The paths of all the stacks that find_frames would choose among, but for programs' results.
std::vector<std::string> find_stacks(const Node& start);
// Whether it lies in an NXprocess, as the cakes of pyFAI and its workflows do.
bool is_processed(const Node& dataset);

// The same for one image, where masks and flat fields count too. `start` may be the dataset.
Node find_image(const Node& start, bool is_mask);

// The paths below `root` that a pattern with wildcards matches, in natural order.
std::vector<std::string> match_paths(const Node& root, const std::string& pattern);

// data_000001 and so on, in order.
std::vector<std::string> numbered_links(const Node& group);

}  // namespace ringsum::hdf5

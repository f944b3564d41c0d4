// The parts of a NeXus output, as it names and shows them. Those that take an Hdf5Node need
// hdf5::Lock.
//
// A part's datasets have the shape of the whole, blank in the other parts' rows: libhdf5 copies
// single values unless both sides of a mapping have one shape. They lie in a group that is named
// after the run and the part, so that no reader can take rows from a wrong file.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "output/nexus_arrays.hpp"

namespace ringsum::nexus {

constexpr const char* parts_path = "/entry/reduction/parts";
// The attribute `creator` of a part's root. The search for frames knows it too.
constexpr const char* part_creator = "ringsum --parts";
constexpr std::string_view part_group_prefix = "ringsum_part_";

// At most `wanted` parts, none of them empty, and none in place of one.
PartsLayout plan_parts(const std::filesystem::path& output, const ResultLayout& layout,
                       int64_t wanted, Striping striping);
// The file name that a new output gives to a part.
std::string part_name(const std::filesystem::path& output, int64_t part);
std::filesystem::path part_file(const std::filesystem::path& output, const PartsLayout& parts,
                                int64_t part);
std::string part_group(const PartsLayout& parts, int64_t part);
// Rises as a row is made again with more of its input: 2 for each of the frames that it is the sum
// of, or 1 for one that lacks a detector.
int32_t completeness_of(int32_t frames_used, std::span<const FrameStatus> frames);
// That of each row as the part holds it; 0 if it holds no values.
std::string part_completeness_path(const PartsLayout& parts, int64_t part);

// Parts hold the cakes and their like; the patterns only if there is nothing else.
bool is_in_parts(const Description& description, const Reduction& reduction);
// One of result_arrays(), as a part holds it.
RowLayout layout_in_part(const PartsLayout& parts, int64_t part, const ResultArray& array);

void add_parts_list(const Hdf5Node& parent, const PartsLayout& parts);
// The array, as a virtual dataset over the parts.
Hdf5Node add_view_of_parts(const Hdf5Node& parent, const Description& description,
                           const ResultArray& array);
// From the dataset at parts_path. Throws hdf5::Error if it is damaged.
PartsLayout read_parts_list(hid_t list);

}  // namespace ringsum::nexus

#include "output/part_checks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <sstream>

#include "output/nexus_parts.hpp"
#include "output/nexus_survey.hpp"
#include "ringsum/error.hpp"

namespace ringsum::nexus {
namespace {

namespace fs = std::filesystem;
using PartKind = FoundPart::Kind;

// A part's first page has its superblock and the name of its group, so it tells whose the file is
// even where libhdf5 cannot.
struct FirstPage {
  std::string bytes = std::string(page_bytes, '\0');
  uint64_t file_bytes = 0;

  // A writer lengthens the file before it states so, and shortens it afterwards.
  explicit FirstPage(const fs::path& file) {
    const Descriptor opened(file);
    file_bytes = opened.stamp().size;
    opened.read_some(0, {reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()});
    file_bytes = std::max(file_bytes, opened.stamp().size);
  }

  bool names(std::string_view group) const {
    return bytes.starts_with("\x89HDF") && bytes.find(group) != bytes.npos;
  }
  bool is_cut_short() const { return file_bytes < stated_end(bytes_of(bytes)); }
};

// It also gives what the part says of `count` rows, if it is the output's own.
FoundPart read_part(const fs::path& output, const PartsLayout& parts, int64_t part, int64_t first,
                    int64_t count, std::vector<int32_t>& completeness) {
  const fs::path file = part_file(output, parts, part);
  std::error_code error;
  const fs::file_status status = fs::status(file, error);
  if (status.type() == fs::file_type::not_found) return {file, PartKind::lost, "is missing"};
  if (!fs::is_regular_file(status)) return {file, PartKind::foreign, "is not a plain file"};
  try {
    const FirstPage page(file);
    if (page.file_bytes == 0) return {file, PartKind::lost, "is empty"};
    const std::string group = part_group(parts, part);
    const bool is_cut_short = page.is_cut_short();
    if (page.names(group) && is_cut_short) return {file, PartKind::lost, "is truncated"};
    const hdf5::Node list = hdf5::Node::root(file) / part_completeness_path(parts, part);
    if (list.is_dataset() && !is_cut_short) {
      completeness = read_counts(list, first, count);
      return {file};
    }
    if (page.names(group)) return {file, PartKind::lost, "is damaged"};
    if (page.names(part_group_prefix)) {
      return {file, PartKind::of_another_run, "is of another run, or another part"};
    }
    return {file, PartKind::foreign, "is some other file, or too damaged to tell"};
  } catch (const std::runtime_error& failure) {
    return {file, PartKind::foreign, fmt::format("cannot be read: {}", failure.what())};
  }
}

// The path of something in a part that ringsum did not write, or nothing.
std::string addition_to_part(const fs::path& file) try {
  std::istringstream lines(Survey(file).contents());
  for (std::string path; std::getline(lines, path);) {
    const std::string name = fs::path(path).filename();
    const bool is_ours =
        name.starts_with(part_group_prefix) || name == "completeness" || name.starts_with("I_");
    if (!is_ours || !path.substr(1).starts_with(part_group_prefix)) return path;
  }
  return {};
} catch (const hdf5::Error&) {
  return {};
}

}  // namespace

std::vector<int32_t> read_counts(const hdf5::Node& list, int64_t first, int64_t count) {
  const hdf5::Lock lock;
  const std::vector<int64_t> shape = list.dimensions();
  if (shape.size() != 1) throw hdf5::Error(list.path() + " is absent or damaged");
  std::vector<int32_t> values(std::max<int64_t>(std::min(shape[0] - first, count), 0));
  if (values.empty()) return values;
  const hsize_t start = first, length = values.size();
  const hdf5::Handle stored(H5Dget_space(list.id()), list.path());
  hdf5::check(H5Sselect_hyperslab(stored, H5S_SELECT_SET, &start, nullptr, &length, nullptr),
              list.path());
  hdf5::check(H5Dread(list.id(), H5T_NATIVE_INT32, make_space({std::ssize(values)}), stored,
                      H5P_DEFAULT, values.data()),
              list.path());
  return values;
}

FoundPart drop_rows_lost_by(const fs::path& output, const PartsLayout& parts, int64_t part,
                            int64_t first, std::span<int32_t> completeness) {
  std::vector<int32_t> held;
  FoundPart found = read_part(output, parts, part, first, std::ssize(completeness), held);
  held.resize(completeness.size());
  for (int64_t at = 0; at < std::ssize(held); ++at) {
    // It may be ahead of the statuses, as a run writes it first.
    if (held[at] >= completeness[at] || parts.part_of(first + at) != part) continue;
    completeness[at] = 0;
    ++found.rows_lost;
  }
  if (found.fault.empty() && found.rows_lost > 0) found.fault = "is an unfinished copy";
  return found;
}

FoundPart find_part(const fs::path& output, const PartsLayout& parts, int64_t part) {
  return drop_rows_lost_by(output, parts, part, 0, {});
}

// A run that is killed as it overwrites an output leaves the earlier run's parts, and no rows.
std::string why_not_mendable(const FoundPart& found) {
  const bool is_in_the_way = found.kind == PartKind::foreign ||
                             (found.kind == PartKind::of_another_run && found.rows_lost > 0);
  if (!is_in_the_way) return {};
  return fmt::format(
      "its part {} {}; put the right file there, or delete it to have its rows "
      "made again",
      found.file.string(), found.fault);
}

std::string output_of_part(const hdf5::Node& root) {
  return root.attribute("creator") == part_creator ? root.attribute("part_of") : "";
}

void refuse_part(const hdf5::Node& root) {
  const std::string output = output_of_part(root);
  if (output.empty()) return;
  throw InputError(fmt::format("{} is only a part of an output; name {} in its place",
                               root.file().string(), output));
}

std::vector<fs::path> check_parts_replaceable(const fs::path& output, const PartsLayout& parts,
                                              const PartsLayout& earlier) {
  std::vector<fs::path> surplus;
  for (int64_t part = 0; part < std::max(parts.count(), earlier.count()); ++part) {
    // An output that is a copy, or was renamed, names parts that another may still need.
    const bool was_own = part < earlier.count() && earlier.files[part] == part_name(output, part);
    const bool is_written = part < parts.count();
    if (!was_own && !is_written) continue;
    const FoundPart found = find_part(output, was_own ? earlier : parts, part);
    const std::string addition = found.kind == PartKind::own ? addition_to_part(found.file) : "";
    if (!is_written) {
      const bool is_own = found.kind == PartKind::own || found.kind == PartKind::lost;
      if (is_own && addition.empty()) surplus.push_back(found.file);
      continue;
    }
    check_writable(found.file, IfPresent::overwrite);
    if (found.kind == PartKind::foreign) {
      refuse_to_replace(found.file, "it is not a part of an output, or too damaged to tell");
    }
    if (found.kind == PartKind::of_another_run && !was_own) {
      refuse_to_replace(found.file, "it is a part of an output that was renamed or deleted");
    }
    if (!addition.empty()) {
      refuse_to_replace(found.file,
                        fmt::format("it holds {}, which ringsum did not write", addition));
    }
  }
  return surplus;
}

}  // namespace ringsum::nexus

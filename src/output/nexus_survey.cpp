#include "output/nexus_survey.hpp"

#include <algorithm>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>

#include "output/column_store.hpp"
#include "output/nexus_parts.hpp"

namespace ringsum::nexus {
namespace {

using hdf5::check;
using hdf5::Handle;
using std::string_literals::operator""s;

// The members that each group can have in outputs that do not list their contents, as those of
// release 0.1 do not. Each is followed by a space.
constexpr std::pair<std::string_view, std::string_view> group_members[] = {
    {"", "entry azint "},
    {"/azint", "reduction motors "},
    {"/azint/reduction", "input "},
    {"/entry",
     "azint1d data definition frames instrument map monitor monitor_applied normalization_applied "
     "polarization_applied reduction rows scans solid_angle_applied "},
    {"/entry/data",
     "I I_errors radial_axis radial_axis_edges azimuthal_axis azimuthal_axis_edges "},
    {"/entry/map", "I I_errors I_as_scanned I_errors_as_scanned radial_axis azimuthal_axis "},
    {"/entry/monitor", "data "},
    {"/entry/frames",
     "cause datasets files invalid_pixels monitor motors number overloads point row scan "
     "source_dataset source_file source_index status "},
    {"/entry/frames/motors", "* "},
    {"/entry/rows", "first_frame frame_count status "},
    {"/entry/scans", "first_frame frame_count motors name "},
    {"/entry/scans/motors", "* "},
    {"/entry/instrument", "detector monochromator name source "},
    {"/entry/instrument/detector", "description "},
    {"/entry/instrument/monochromator", "energy wavelength "},
    {"/entry/instrument/source", "name probe type "},
    {"/entry/reduction",
     "arguments date format_version geometry input program reference resume version "},
    {"/entry/reduction/input", "* "},
    {"/entry/reduction/resume", "file_bytes file_times fingerprint stored "},
};

bool is_in_unlisted_layout(std::string path) {
  // The subentry is laid out as the entry is.
  constexpr std::string_view subentry = "/entry/azint1d/";
  if (path.starts_with(subentry)) path.replace(0, subentry.size(), "/entry/");
  const size_t slash = path.rfind('/');
  return std::ranges::any_of(group_members, [&](const auto& group) {
    const std::string members = ' ' + std::string(group.second);
    return group.first == path.substr(0, slash) &&
           (members == " * " || members.find(' ' + path.substr(slash + 1) + ' ') != path.npos);
  });
}

uint64_t address_of(hid_t object, const std::string& path) {
#if H5_VERSION_GE(1, 12, 0)
  H5O_info2_t info;
  check(H5Oget_info3(object, &info, H5O_INFO_BASIC), path);
  haddr_t address = 0;
  check(H5VLnative_token_to_addr(object, info.token, &address), path);
  return address;
#else
  H5O_info_t info;
  check(H5Oget_info2(object, &info, H5O_INFO_BASIC), path);
  return info.addr;
#endif
}

}  // namespace

bool Survey::has(const std::string& path) const {
  return Handle(H5Dopen2(file_, path.c_str(), H5P_DEFAULT)).valid();
}

bool Survey::is_result() const {
  constexpr const char* program_path = "/entry/reduction/program";
  return has(program_path) && texts(program_path) == std::vector<std::string>{"ringsum"};
}

PartsLayout Survey::parts() const {
  return has(parts_path) ? read_parts_list(open(parts_path)) : PartsLayout();
}

std::string Survey::contents() const {
  const auto visit = [](hid_t, const char* name, const H5L_info_t* link, void* lines) -> herr_t {
    if (link->type != H5L_TYPE_SOFT) *static_cast<std::string*>(lines) += '/' + (name + "\n"s);
    return 0;
  };
  std::string lines;
  check(H5Lvisit(file_, H5_INDEX_NAME, H5_ITER_INC, visit, &lines), "cannot list it");
  return lines;
}

std::string Survey::first_addition() const {
  std::set<std::string> listed;
  for (const std::string& text : has(contents_path) ? texts(contents_path) : std::vector{""s}) {
    std::istringstream lines(text);
    for (std::string path; std::getline(lines, path);) listed.insert(path);
  }
  std::istringstream found(contents());
  for (std::string path; std::getline(found, path);) {
    // A group with several names is listed under the first, which may be a subentry's.
    if (path.ends_with("/reduction/resume/contents")) continue;
    if (listed.empty() ? !is_in_unlisted_layout(path) : !listed.contains(path)) return path;
  }
  return {};
}

uint64_t Survey::object_header(const std::string& path, size_t element_bytes) const {
  const Handle dataset = open(path);
  const Handle type(H5Dget_type(dataset), path);
  const bool is_text = H5Tis_variable_str(type) > 0;
  if ((is_text ? ColumnStore::text_bytes : H5Tget_size(type)) != element_bytes) {
    reject_foreign_layout();
  }
  return address_of(dataset, path);
}

uint64_t Survey::object_header(const RowLayout& layout) const {
  const Handle dataset = open(layout.path);
  const Handle space(H5Dget_space(dataset), layout.path);
  std::vector<hsize_t> most(check(H5Sget_simple_extent_ndims(space), layout.path));
  check(H5Sget_simple_extent_dims(space, nullptr, most.data()), layout.path);
  if (!std::ranges::equal(most, layout.shape,
                          [](hsize_t found, hsize_t wanted) { return found == wanted; })) {
    reject_foreign_layout();
  }
  return address_of(dataset, layout.path);
}

std::vector<std::byte> Survey::image() const {
  const char* what = "laying out the output";
  check(H5Fflush(file_, H5F_SCOPE_LOCAL), what);
  std::vector<std::byte> bytes(check(H5Fget_file_image(file_, nullptr, 0), what));
  check(H5Fget_file_image(file_, bytes.data(), bytes.size()), what);
  return bytes;
}

Handle Survey::open(const std::string& path) const {
  return {H5Dopen2(file_, path.c_str(), H5P_DEFAULT), path};
}

}  // namespace ringsum::nexus

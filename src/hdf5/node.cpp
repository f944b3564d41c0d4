#include "hdf5/node.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "codec/byte_order.hpp"
#include "common/input_file.hpp"
#include "common/limits.hpp"
#include "common/names.hpp"
#include "hdf5/linked_file.hpp"

namespace ringsum::hdf5 {
namespace fs = std::filesystem;
namespace {

std::string joined(const std::string& group, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  return group + (group.ends_with('/') ? "" : "/") + std::string(path);
}

thread_local int64_t too_new_count = 0;

// libhdf5 has no error code for a format that it does not know, only wordings.
Fault unreadable(const std::string& what, const std::string& cause) {
  if (H5_VERS_MAJOR >= 2 || cause.find("version") == cause.npos) {
    return {FrameStatus::damaged, what + cause};
  }
  ++too_new_count;
  return {FrameStatus::damaged,
          fmt::format("{}{}. It seems to be in the format of HDF5 2.0, which this build's libhdf5 "
                      "{}.{} cannot read: rebuild ringsum with `make`, which takes libhdf5 2 from "
                      "conda-forge, or convert the file with HDF5 2's `h5repack -f GZIP=1`",
                      what, cause, H5_VERS_MAJOR, H5_VERS_MINOR),
          true};
}

std::optional<uint64_t> superblock_in(const InputFile& input) {
  constexpr std::array<uint8_t, 8> signature = {0x89, 'H', 'D', 'F', '\r', '\n', 0x1a, '\n'};
  const uint64_t size = input.size();
  // A user block of 512 bytes, or of that doubled any number of times, may come first.
  for (uint64_t at = 0; at + signature.size() <= size; at = std::max<uint64_t>(2 * at, 512)) {
    std::array<uint8_t, 8> found{};
    input.read(at, found);
    if (found == signature) return at;
  }
  return std::nullopt;
}

}  // namespace

struct Node::Trail {
  int links_left = limits::link_depth;
  std::vector<Place>* places = nullptr;
  std::string rest{};  // of the path, after the present step; kept only with `places`
};

Node Node::root(const fs::path& file) {
  Node node;
  node.file_ = file;
  node.path_ = std::string("/");
  if (std::error_code ignored; !fs::exists(file, ignored)) {
    return node.lost("/", {FrameStatus::missing, "the file does not exist"});
  }
  try {
    const Lock lock;
    node.object_ = std::make_shared<Handle>(H5Oopen(open_read_only(file), "/", H5P_DEFAULT),
                                            "cannot read its root group");
  } catch (const Error& error) {
    node.fault_ = unreadable("", error.what());
  }
  return node;
}

Node Node::linked_root(const fs::path& name, const char* prefix_variable) const {
  const LinkedFile linked = find_linked_file(file_, name, prefix_variable);
  if (linked.absence.empty()) return root(linked.path);
  Node node;
  node.file_ = linked.path;
  return node.lost("/", {FrameStatus::missing, linked.absence});
}

Node Node::lost(std::string path, Fault fault) const {
  Node node;
  node.file_ = file_;
  node.path_ = std::move(path);
  node.fault_ = std::move(fault);
  node.linked_ = linked_;
  return node;
}

Node Node::operator/(std::string_view path) const {
  const Lock lock;
  Trail trail;
  return walk(path, trail);
}

Route Node::route(std::string_view path) const {
  const Lock lock;
  Route route;
  Trail trail{.places = &route.places};
  route.end = walk(path, trail);
  return route;
}

Node Node::parent() const { return *this / fs::path(path_).parent_path().string(); }

std::string Node::file_linked_as(const std::string& name) const {
  const Lock lock;
  H5L_info_t link;
  if (!is_group() || H5Lget_info(id(), name.c_str(), &link, H5P_DEFAULT) < 0) return "";
  if (link.type != H5L_TYPE_EXTERNAL) return "";
  const size_t size = std::min<size_t>(link.u.val_size, limits::header_bytes);
  std::vector<char> value(size + 1);
  const char *file = nullptr, *path = nullptr;
  const bool is_read = H5Lget_val(id(), name.c_str(), value.data(), size, H5P_DEFAULT) >= 0 &&
                       H5Lunpack_elink_val(value.data(), size, nullptr, &file, &path) >= 0;
  return is_read ? file : "";
}

Node Node::walk(std::string_view path, Trail& trail) const {
  Node node = *this;
  if (path.starts_with('/') && found() && path_ != "/") {
    node.path_ = std::string("/");
    node.object_ = std::make_shared<Handle>(H5Oopen(id(), "/", H5P_DEFAULT));
  }
  const std::string beyond = trail.rest;
  while (!path.empty()) {
    const std::string name(path.substr(0, path.find('/')));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name.empty() || name == ".") continue;
    if (trail.places != nullptr) trail.rest = fmt::format("{}/{}", path, beyond);
    node = name == ".." ? node.parent() : node.step(name, trail);
  }
  return node;
}

Node Node::step(const std::string& name, Trail& trail) const {
  const std::string path = joined(path_, name);
  if (!found()) return lost(path, fault_);
  const htri_t exists = is_group() ? H5Lexists(id(), name.c_str(), H5P_DEFAULT) : 0;
  if (exists == 0) return lost(path, {FrameStatus::missing, "the file has no " + path});
  H5L_info_t link;
  if (exists > 0 && H5Lget_info(id(), name.c_str(), &link, H5P_DEFAULT) >= 0) {
    if (link.type != H5L_TYPE_HARD) return follow(name, link, trail);
    if (Handle object(H5Oopen(id(), name.c_str(), H5P_DEFAULT)); object.valid()) {
      Node node = lost(path, {});
      node.object_ = std::make_shared<Handle>(std::move(object));
      return node;
    }
  }
  Node node = lost(path, unreadable("libhdf5 cannot read " + path + ": ", last_error()));
  node.linked_ = true;
  return node;
}

Node Node::follow(const std::string& name, const H5L_info_t& link, Trail& trail) const {
  Node node = lost(joined(path_, name), {FrameStatus::damaged, "a link cannot be read"});
  const size_t size = std::min<size_t>(link.u.val_size, limits::header_bytes);
  std::vector<char> value(size + 1);
  const char *file = nullptr, *path = nullptr;
  const auto go_to = [&](const Node& root, const std::string& target) {
    if (trail.places != nullptr && root.found()) {
      trail.places->push_back({root, tidy(target + "/" + trail.rest)});
    }
    return root.walk(target, trail);
  };
  if (--trail.links_left < 0) {
    node.fault_.cause =
        fmt::format("its links form a cycle, or nest more than {} deep", limits::link_depth);
  } else if (H5Lget_val(id(), name.c_str(), value.data(), size, H5P_DEFAULT) >= 0) {
    if (link.type == H5L_TYPE_SOFT) {
      node = go_to(*this / "/", joined(path_, value.data()));
    } else if (H5Lunpack_elink_val(value.data(), size, nullptr, &file, &path) >= 0) {
      node = go_to(linked_root(file, "HDF5_EXT_PREFIX"), path);
    }
  }
  node.linked_ = !node.found();
  return node;
}

bool Node::is_group() const {
  const Lock lock;
  return found() && H5Iget_type(id()) == H5I_GROUP;
}

bool Node::is_dataset() const {
  const Lock lock;
  return found() && H5Iget_type(id()) == H5I_DATASET;
}

std::vector<std::string> Node::children() const {
  const Lock lock;
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t*, void* data) -> herr_t {
    static_cast<std::vector<std::string>*>(data)->emplace_back(name);
    return 0;
  };
  if (is_group() && H5Literate(id(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, collect, &names) < 0) {
    throw InputError(name() + " cannot be listed: " + last_error());
  }
  std::ranges::sort(names, natural_less);
  return names;
}

bool Node::has_several_children() const {
  const Lock lock;
  int count = 0;
  const auto stop_at_second = [](hid_t, const char*, const H5L_info_t*, void* data) -> herr_t {
    return ++*static_cast<int*>(data) > 1 ? 1 : 0;
  };
  return is_group() &&
         H5Literate(id(), H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, stop_at_second, &count) != 0;
}

std::string Node::attribute(const char* name) const {
  return found() ? string_attribute(id(), name).value_or("") : "";
}

std::vector<int64_t> Node::dimensions() const {
  try {
    return is_dataset() ? hdf5::dimensions(id()) : std::vector<int64_t>();
  } catch (const Error& error) {
    throw InputError(name() + ": " + error.what());
  }
}

bool Node::holds_values() const {
  const Lock lock;
  return is_dataset() && H5Sget_simple_extent_npoints(Handle(H5Dget_space(id()))) > 0;
}

bool Node::is_null() const {
  const Lock lock;
  return is_dataset() && H5Sget_simple_extent_type(Handle(H5Dget_space(id()))) == H5S_NULL;
}

std::vector<double> Node::numbers() const {
  return is_dataset() ? read_numbers(id()) : std::vector<double>();
}

std::optional<double> Node::number() const {
  if (std::ranges::any_of(dimensions(), [](int64_t size) { return size != 1; })) return {};
  const std::vector<double> values = numbers();
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

std::string Node::text() const {
  const auto texts = is_dataset() ? read_strings(id()) : std::vector<std::string>();
  return texts.empty() ? "" : texts[0];
}

std::string Node::identity() const {
  const Lock lock;
#if H5_VERSION_GE(1, 12, 0)
  H5O_info2_t info{};
  const bool known = found() && H5Oget_info3(id(), &info, H5O_INFO_BASIC) >= 0;
  const auto& address = info.token;
#else
  H5O_info_t info{};
  const bool known = found() && H5Oget_info2(id(), &info, H5O_INFO_BASIC) >= 0;
  const auto& address = info.addr;
#endif
  if (!known) return name();
  std::error_code ignored;
  return fs::canonical(file_, ignored).string() +
         std::string(reinterpret_cast<const char*>(&address), sizeof address);
}

std::string tidy(const std::string& path) {
  std::string clean;
  for (size_t start = 0, end = 0; start < path.size(); start = end + 1) {
    end = std::min(path.find('/', start), path.size());
    const std::string_view name(&path[start], end - start);
    if (name == "..") {
      clean.resize(clean.empty() ? 0 : clean.rfind('/'));
    } else if (!name.empty() && name != ".") {
      (clean += '/') += name;
    }
  }
  return clean.empty() ? "/" : clean;
}

std::string parent_of(const std::string& path) { return tidy(path + "/.."); }

std::string name_in(const std::string& path) { return path.substr(path.rfind('/') + 1); }

int64_t times_too_new() { return too_new_count; }

bool has_hdf5_signature(const fs::path& file) try {
  return superblock_in(InputFile(file)).has_value();
} catch (const FrameError& error) {
  throw InputError(file.string() + ": " + error.what());
}

bool is_closed(const fs::path& file) try {
  const InputFile input(file);
  const std::optional<uint64_t> start = superblock_in(input);
  if (!start) return false;
  std::array<uint8_t, 64> block{};
  input.read(*start, block);
  // After the flags come the base address, one more, and that of the end.
  const int version = block[8];
  const size_t width = std::min<size_t>(block[version < 2 ? 13 : 9], 8);
  const size_t addresses = version == 0 ? 24 : version == 1 ? 28 : 12;
  const bool has_writer = (block[version < 2 ? 20 : 11] & 5) != 0;
  return !has_writer && input.size() >= load_little_endian(&block[addresses + 2 * width], width);
} catch (const FrameError&) {
  return false;
}

}  // namespace ringsum::hdf5

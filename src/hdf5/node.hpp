// Finding objects in HDF5 files. We follow links ourselves, so that we know which file an object is
// in, and which file is to blame when it is absent.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/input_file.hpp"
#include "hdf5/handle.hpp"

namespace ringsum::hdf5 {

struct Route;

// A group or a dataset, or the place where one was expected. It keeps its file open.
class Node {
 public:
  static Node root(const std::filesystem::path& file);
  // Of the file that this one's file calls `name`: see find_linked_file.
  Node linked_root(const std::filesystem::path& name, const char* prefix_variable) const;

  // Where the links lead, found or not.
  const std::filesystem::path& file() const { return file_; }
  const std::string& path() const { return path_; }
  std::string name() const { return file_.string() + "::" + path_; }

  bool found() const { return object_ != nullptr; }
  const Fault& fault() const { return fault_; }
  // Not found, though a link promises it.
  bool is_broken_link() const { return !found() && linked_; }

  // All of these give nothing for a node that is not found.
  hid_t id() const { return found() ? hid_t{*object_} : H5I_INVALID_HID; }
  bool is_group() const;
  bool is_dataset() const;
  Node operator/(std::string_view path) const;
  Route route(std::string_view path) const;  // the same, and the links on the way
  Node parent() const;
  // What this group's external link of that name calls its file; empty for any other name.
  std::string file_linked_as(const std::string& name) const;
  std::vector<std::string> children() const;  // in natural order
  bool has_several_children() const;          // takes the same time however many there are
  std::string attribute(const char* name) const;
  std::vector<int64_t> dimensions() const;
  bool holds_values() const;  // a dataset with at least one
  bool is_null() const;       // a dataset without even a shape
  std::vector<double> numbers() const;
  std::optional<double> number() const;  // if it holds just one
  std::string text() const;
  // Equal for all paths to one object in one file.
  std::string identity() const;

 private:
  struct Trail;

  Node walk(std::string_view path, Trail& trail) const;
  Node step(const std::string& name, Trail& trail) const;
  Node follow(const std::string& name, const H5L_info_t& link, Trail& trail) const;
  Node lost(std::string path, Fault fault) const;

  std::filesystem::path file_;
  std::string path_;
  std::shared_ptr<const Handle> object_;
  Fault fault_;
  bool linked_ = false;
};

// An absolute path in one file.
struct Place {
  Node root;
  std::string path;
};

struct Route {
  Node end;
  std::vector<Place> places;  // what it is called after each link
};

// With no ".", and no slash at the end but the root's. For paths within a file only.
std::string tidy(const std::string& path);
std::string parent_of(const std::string& path);
std::string name_in(const std::string& path);

// How often this thread has met something that only a newer libhdf5 can read.
int64_t times_too_new();

bool has_hdf5_signature(const std::filesystem::path& file);
// Whether it is HDF5, bears no writer's mark, and is as long as it states. A kill leaves the mark.
bool is_closed(const std::filesystem::path& file);

}  // namespace ringsum::hdf5

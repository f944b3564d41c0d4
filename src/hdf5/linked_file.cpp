#include "hdf5/linked_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "common/names.hpp"

namespace ringsum::hdf5 {
namespace fs = std::filesystem;
namespace {

bool is_there(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(file, ignored);
}

bool is_same_place(const fs::path& a, const fs::path& b) {
  std::error_code ignored;
  return fs::equivalent(a.empty() ? "." : a, b.empty() ? "." : b, ignored);
}

std::vector<fs::path> prefix_folders(const fs::path& referrer, const char* prefix_variable) {
  std::vector<fs::path> folders;
  const char* setting = std::getenv(prefix_variable);
  for (std::string_view rest = setting != nullptr ? setting : ""; !rest.empty();) {
    std::string folder(rest.substr(0, rest.find(':')));
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
    constexpr std::string_view origin = "${ORIGIN}";
    if (folder.starts_with(origin)) {
      folder.replace(0, origin.size(), (referrer.parent_path() / ".").string());
    }
    folders.emplace_back(folder);
  }
  return folders;
}

// Whether both folders hold a numbered neighbour of the file, each its own.
bool are_two_runs(const fs::path& absent, const fs::path& present) {
  const std::string series = without_numbers(absent.filename().native());
  std::error_code error;
  for (fs::directory_iterator entry(absent.parent_path() / ".", error), end; !error && entry != end;
       entry.increment(error)) {
    const fs::path name = entry->path().filename(), twin = present.parent_path() / name;
    if (without_numbers(name.native()) == series && is_there(twin) &&
        !is_same_place(entry->path(), twin)) {
      return true;
    }
  }
  return false;
}

// As when run/master.h5 was written from the folder above, and so names run/data.h5.
bool leads_through(const fs::path& name, const fs::path& folder) {
  for (fs::path part = name.parent_path(); !part.empty(); part = part.parent_path()) {
    if (is_same_place(part, folder)) return true;
  }
  return false;
}

}  // namespace

LinkedFile find_linked_file(const fs::path& referrer, const fs::path& name,
                            const char* prefix_variable) {
  if (name.is_absolute() && is_there(name)) return {name};
  const fs::path relative = name.is_absolute() ? name.filename() : name;
  for (const fs::path& folder : prefix_folders(referrer, prefix_variable)) {
    if (is_there(folder / relative)) return {folder / relative};
  }
  const auto passed_over = [&](const fs::path& expected, const fs::path& folder) {
    std::error_code ignored;
    return LinkedFile{
        expected,
        fmt::format("the file does not exist, and {} may be another run's; to take it, set {}={}",
                    fs::absolute(folder / relative, ignored).string(), prefix_variable,
                    folder.empty() ? "." : folder.string())};
  };
  std::vector<fs::path> folders, tried;
  if (name.is_absolute()) tried.push_back(name);
  if (std::error_code ignored; fs::is_symlink(referrer, ignored)) {
    folders.push_back(fs::canonical(referrer, ignored).parent_path());
  }
  folders.push_back(referrer.parent_path());
  for (const fs::path& folder : folders) {
    const fs::path file = folder / relative;
    if (is_there(file)) {
      for (const fs::path& expected : tried) {
        if (are_two_runs(expected, file)) return passed_over(expected, folder);
      }
      return {file};
    }
    tried.push_back(file);
  }
  if (!is_there(relative)) return {tried[0], "the file does not exist"};
  if (leads_through(relative, referrer.parent_path())) return {relative};
  return passed_over(tried[0], "");
}

}  // namespace ringsum::hdf5

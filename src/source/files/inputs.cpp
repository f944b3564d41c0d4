#include "source/files/inputs.hpp"

#include <glob.h>

#include <algorithm>
#include <deque>
#include <set>

#include "common/input_name.hpp"
#include "common/names.hpp"
#include "ringsum/error.hpp"
#include "source/files/file_order.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> list_files(const fs::path& folder, std::vector<std::string>& subfolders) {
  std::vector<std::string> files;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const bool hidden = entry->path().filename().native().starts_with('.');
    // A symbolic link to nothing may be a lost frame, so it stays.
    if (!hidden && (entry->is_regular_file(ignored) || !entry->exists(ignored))) {
      files.push_back(entry->path());
    } else if (!hidden && entry->is_directory(ignored)) {
      subfolders.push_back(entry->path());
    }
  }
  if (error) throw InputError(folder.string() + " cannot be listed: " + error.message());
  sort_by_numbers(files);
  return files;
}

std::vector<std::string> files_in(const fs::path& folder) {
  std::vector<std::string> subfolders;
  std::vector<std::string> files = list_files(folder, subfolders);
  if (files.empty()) {
    throw InputError("the folder " + folder.string() + " holds no files" +
                     (subfolders.empty() ? "" : "; --recursive searches its subfolders"));
  }
  return files;
}

std::vector<std::string> files_matching(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), GLOB_NOSORT | GLOB_MARK, nullptr, &found);
  std::vector<std::string> files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (files.empty()) throw InputError("no file matches " + pattern);
  return files;
}

bool names_folder(const std::string& match) { return match.ends_with('/'); }

// A pattern that matches only folders stands for each of them.
std::vector<std::string> files_of_pattern(Input& input) {
  std::vector<std::string> matches = files_matching(input.file);
  const bool are_folders = std::ranges::all_of(matches, names_folder);
  input.origin = are_folders ? Input::Origin::folder : Input::Origin::pattern;
  if (!are_folders) std::erase_if(matches, names_folder);
  sort_by_numbers(matches);
  if (!are_folders) return matches;
  std::vector<std::string> files;
  for (const std::string& folder : matches) {
    std::ranges::move(files_in(folder), std::back_inserter(files));
  }
  return files;
}

std::vector<std::string> files_of(Input& input) {
  std::error_code error;
  const fs::file_status status = fs::status(input.file, error);
  if (fs::is_regular_file(status)) return {input.file};
  if (fs::is_directory(status)) {
    input.origin = Input::Origin::folder;
    return files_in(input.file);
  }
  if (fs::exists(status)) throw InputError(input.file.string() + " is not a regular file");
  if (has_wildcards(input.file.native())) return files_of_pattern(input);
  const bool absent = status.type() == fs::file_type::not_found;
  throw InputError(input.file.string() + (absent ? " does not exist" : ": " + error.message()));
}

// The folders above the first wildcard, or the file's own.
fs::path fixed_folder_of(const fs::path& pattern) {
  fs::path folder = pattern.parent_path();
  for (std::error_code ignored; has_wildcards(folder.native()) && !fs::exists(folder, ignored);) {
    folder = folder.parent_path();
  }
  return folder;
}

struct FolderSearch {
  bool recursive;
  const TakeFiles& take;
  const Notify& warn;
  std::set<std::string> seen{};
  std::deque<Input> linked{};  // folders behind symbolic links

  void visit(const Input& folder) {
    std::error_code error;
    const fs::path real = fs::canonical(folder.file, error);
    if (error || !seen.insert(real.native() + "::" + folder.selector()).second) return;
    std::vector<std::string> subfolders;
    std::vector<Input> files;
    try {
      for (const std::string& file : list_files(folder.file, subfolders)) {
        files.emplace_back(folder).file = file;
      }
    } catch (const InputError& refusal) {
      warn(refusal.what());
    }
    sort_by_numbers(subfolders);
    take(std::move(files), subfolders);
    if (!recursive) return;
    for (const std::string& name : subfolders) {
      Input subfolder = folder;
      subfolder.file = name;
      fs::is_symlink(name, error) ? linked.push_back(subfolder) : visit(subfolder);
    }
  }
};

}  // namespace

void search_inputs(const std::vector<std::string>& arguments, bool recursive, const TakeFiles& take,
                   const Notify& warn) {
  if (arguments.empty()) throw InputError("no input was given");
  FolderSearch search{recursive, take, warn};
  for (size_t i = 0; i < arguments.size(); ++i) {
    Input input{parse_input_name(arguments[i])};
    input.argument = i;
    std::error_code ignored;
    const bool is_folder = fs::is_directory(input.file, ignored);
    const bool is_pattern = !fs::exists(input.file, ignored) && has_wildcards(input.file.native());
    input.top = is_folder ? input.file : fixed_folder_of(input.file);
    std::vector<std::string> names = is_folder    ? std::vector{input.file.string() + '/'}
                                     : is_pattern ? files_matching(input.file)
                                                  : files_of(input);
    if (is_pattern) input.origin = Input::Origin::pattern;
    sort_by_numbers(names);
    std::vector<Input> files;
    std::vector<std::string> folders;
    for (const std::string& name : names) {
      if (names_folder(name)) {
        folders.push_back(name.substr(0, std::max<size_t>(name.size() - 1, 1)));
      } else {
        files.emplace_back(input).file = name;
      }
    }
    if (!files.empty() && !recursive) folders.clear();
    take(std::move(files), folders);
    input.origin = Input::Origin::folder;
    for (const std::string& folder : folders) {
      input.file = folder;
      search.visit(input);
    }
    for (; !search.linked.empty(); search.linked.pop_front()) search.visit(search.linked.front());
  }
}

std::vector<Input> expand_inputs(const std::vector<std::string>& arguments) {
  if (arguments.empty()) throw InputError("no input was given");
  std::vector<Input> inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    Input input{parse_input_name(arguments[i])};
    input.argument = i;
    for (const std::string& file : files_of(input)) {
      input.file = file;
      inputs.push_back(input);
    }
  }
  return inputs;
}

}  // namespace ringsum

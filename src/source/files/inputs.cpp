#include "source/files/inputs.hpp"

#include <glob.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/input_name.hpp"
#include "common/names.hpp"
#include "source/files/file_order.hpp"

namespace ringsum {
namespace fs = std::filesystem;
namespace {

std::vector<std::string> files_in(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const bool hidden = entry->path().filename().native().starts_with('.');
    // A symbolic link to nothing may be a lost frame, so it stays.
    if (!hidden && (entry->is_regular_file(ignored) || !entry->exists(ignored))) {
      files.push_back(entry->path());
    }
  }
  if (error) throw InputError(folder.string() + " cannot be listed: " + error.message());
  if (files.empty()) throw InputError("the folder " + folder.string() + " holds no files");
  sort_by_numbers(files);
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

}  // namespace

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

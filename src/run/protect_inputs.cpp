#include "run/protect_inputs.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <unordered_set>

#include "common/input_name.hpp"
#include "options/table.hpp"
#include "output/destination.hpp"
#include "output/sink.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

// Equal for all names of one file, whether or not it exists yet.
std::string identity(const fs::path& file) {
  struct stat status = {};
  if (stat(file.c_str(), &status) == 0) return fmt::format("{}:{}", status.st_dev, status.st_ino);
  std::error_code ignored;
  return fs::weakly_canonical(behind_links(file), ignored);
}

}  // namespace

void drop_output_from_inputs(Options& options) {
  if (options.inputs.size() < 2) return;
  std::unordered_set<std::string> written;
  for (const fs::path& file : earlier_output_files(options.output)) written.insert(identity(file));
  if (written.empty()) return;
  std::vector<std::string> inputs = options.inputs;
  std::erase_if(inputs,
                [&](const std::string& input) { return written.contains(identity(input)); });
  if (!inputs.empty()) options.inputs = std::move(inputs);
}

void protect_inputs(const Options& options, const std::vector<std::string>& files_read,
                    const std::vector<fs::path>& outputs) {
  std::unordered_set<std::string> inputs;
  for (const std::string& input : files_named(options)) {
    // The names of folders and files can hold "::" too, so every reading counts.
    const std::string name = plain_reference(input) + "::";
    for (size_t at = name.find("::"); at != std::string::npos; at = name.find("::", at + 1)) {
      inputs.insert(identity(name.substr(0, at)));
    }
  }
  for (const std::string& file : files_read) inputs.insert(identity(file));

  const auto refuse = [](const fs::path& file, const char* role) {
    throw InputError(fmt::format("cannot write {}: it is also {}", file.string(), role));
  };
  const std::string report = options.report.empty() ? "" : identity(options.report);
  if (inputs.contains(report)) refuse(options.report, "an input");
  for (const fs::path& output : outputs) {
    const std::string written = identity(output);
    if (inputs.contains(written)) refuse(output, "an input");
    if (written == report) refuse(output, "the report");
  }
}

}  // namespace ringsum

#include "pipeline/protect_inputs.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <unordered_set>

#include "common/error.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;

// Equal for all names of one file, whether or not it exists yet.
std::string identity(const fs::path& file) {
  struct stat status = {};
  if (stat(file.c_str(), &status) == 0) return fmt::format("{}:{}", status.st_dev, status.st_ino);
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(file, ignored), ignored);
}

std::vector<std::string> named_inputs(const Options& options) {
  std::vector<std::string> inputs = {options.poni, options.config, options.absorption,
                                     options.variance};
  for (const auto* list : {&options.inputs, &options.masks, &options.darks, &options.flats}) {
    inputs.insert(inputs.end(), list->begin(), list->end());
  }
  if (options.monitor.find("::") != std::string::npos) inputs.push_back(options.monitor);
  std::erase(inputs, "");
  return inputs;
}

}  // namespace

void protect_inputs(const Options& options, const std::vector<std::string>& files_read,
                    const std::vector<fs::path>& outputs) {
  std::unordered_set<std::string> inputs;
  for (const std::string& input : named_inputs(options)) {
    inputs.insert(identity(input.substr(0, input.find("::"))));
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

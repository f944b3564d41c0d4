#include "output/nexus_output.hpp"

#include <fmt/format.h>

#include <utility>

#include "output/nexus_sink.hpp"
#include "output/nexus_survey.hpp"

namespace ringsum {
namespace {

namespace fs = std::filesystem;
using nexus::Survey;

void check_is_output(const fs::path& path) {
  if (!is_nexus_output(path)) {
    refuse_to_replace(path, "it is not an output of ringsum, or too damaged to tell");
  }
}

void check_nothing_is_added(const fs::path& path) try {
  const std::string addition = Survey(path).first_addition();
  if (addition.empty()) return;
  refuse_to_replace(path, fmt::format("it holds {}, which ringsum did not write", addition));
} catch (const hdf5::Error& error) {
  refuse_to_replace(path, error.what());
}

}  // namespace

bool is_nexus_output(const fs::path& path) try {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && Survey(path).is_result();
} catch (const hdf5::Error&) {
  return false;
}

std::unique_ptr<Sink> open_nexus_sink(const fs::path& path, Description description,
                                      const RowFacts& first, IfPresent if_present) {
  OutputLock lock(path);
  if (if_present == IfPresent::refuse || !fs::exists(path)) {
    return create_nexus_sink(std::move(lock), path, std::move(description), first, false);
  }
  File earlier = File::existing(path);
  earlier.keep_writers_off();
  if (earlier.size() > 0) {
    check_is_output(path);
    if (if_present == IfPresent::resume) {
      return resume_nexus_sink(std::move(lock), std::move(earlier), std::move(description), first);
    }
    check_nothing_is_added(path);
  }
  return create_nexus_sink(std::move(lock), path, std::move(description), first, true);
}

}  // namespace ringsum

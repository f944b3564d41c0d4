#include "output/nexus_output.hpp"

#include <fmt/format.h>

#include <utility>

#include "output/nexus_sink.hpp"
#include "output/nexus_survey.hpp"
#include "output/part_checks.hpp"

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

// None if the list is damaged, so that nothing is taken for a part.
PartsLayout listed_parts(const fs::path& output) try {
  return Survey(output).parts();
} catch (const hdf5::Error&) {
  return {};
}

}  // namespace

bool is_nexus_output(const fs::path& path) try {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) && Survey(path).is_result();
} catch (const hdf5::Error&) {
  return false;
}

std::vector<fs::path> earlier_nexus_files(const fs::path& path) {
  if (!is_nexus_output(path)) return {};
  std::vector<fs::path> files = {path};
  const PartsLayout parts = listed_parts(path);
  for (int64_t part = 0; part < parts.count(); ++part) {
    nexus::FoundPart found = nexus::find_part(path, parts, part);
    if (found.kind != nexus::FoundPart::Kind::foreign) files.push_back(std::move(found.file));
  }
  return files;
}

std::unique_ptr<Sink> open_nexus_sink(const fs::path& path, Description description,
                                      const RowFacts& first, IfPresent if_present) {
  OutputLock lock(path);
  if (if_present == IfPresent::refuse || !fs::exists(path)) {
    nexus::check_parts_replaceable(path, description.parts, {});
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
  const std::vector<fs::path> surplus =
      nexus::check_parts_replaceable(path, description.parts, listed_parts(path));
  auto sink = create_nexus_sink(std::move(lock), path, std::move(description), first, true);
  std::error_code ignored;  // no output names them now, so they do no harm
  for (const fs::path& part : surplus) fs::remove(part, ignored);
  return sink;
}

}  // namespace ringsum

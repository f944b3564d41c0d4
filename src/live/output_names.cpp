#include "live/output_names.hpp"

#include <fmt/format.h>

#include "ringsum/error.hpp"

namespace ringsum {

namespace fs = std::filesystem;

OutputNames::OutputNames(const Options& options, bool is_stream)
    : template_(options.output),
      is_stream_(is_stream),
      may_replace_(options.overwrite || options.resume || options.update) {
  fill({});
}

fs::path OutputNames::fill(const ListedScan& scan) const {
  // No text from a stream enters a name.
  if (is_stream_) return template_.fill({{"scan", scan.number}});
  return template_.fill({{"folder", scan.folder},
                         {"stem", scan.stem},
                         {"scan", scan.number},
                         {"camera", scan.camera}});
}

fs::path OutputNames::name_for(const ListedScan& scan) {
  const fs::path wanted = fill(scan);
  if (!is_stream_ && used_.contains(wanted)) {
    throw InputError(fmt::format(
        "an earlier scan went to {}; put {{stem}} and {{scan}} in the name", wanted.string()));
  }
  // A stream cannot be read again, so its series is never refused for its name.
  if (wanted != last_wanted_ || !is_stream_) last_copy_ = 1;
  for (last_wanted_ = wanted;; ++last_copy_) {
    fs::path name = wanted;
    if (last_copy_ > 1) {
      name.replace_filename(
          fmt::format("{}_{}{}", wanted.stem().string(), last_copy_, wanted.extension().string()));
    }
    std::error_code ignored;
    const bool is_taken =
        may_replace_ ? used_.contains(name) : fs::exists(fs::symlink_status(name, ignored));
    if (!is_stream_ || !is_taken) return name;
  }
}

void OutputNames::mark_used(const fs::path& output) {
  if (may_replace_) used_.insert(output);
}

}  // namespace ringsum

// Names each live scan's output, so that none takes the place of another.
#pragma once

#include <set>

#include "output/name_template.hpp"
#include "ringsum/options.hpp"
#include "source/scan_list.hpp"

namespace ringsum {

class OutputNames {
 public:
  // Throws InputError for a field that such an input cannot fill.
  OutputNames(const Options& options, bool is_stream);

  bool serves_many_scans() const { return template_.has_fields(); }
  // Throws InputError if an earlier scan of files had the same name.
  std::filesystem::path name_for(const ListedScan& scan);
  // That a scan's result is there now.
  void mark_used(const std::filesystem::path& output);

 private:
  std::filesystem::path fill(const ListedScan& scan) const;

  NameTemplate template_;
  bool is_stream_;
  bool may_replace_;
  std::set<std::filesystem::path> used_;  // only if an output may be replaced
  // A sender may give every series one number, so the search for a free name goes on from the last.
  std::filesystem::path last_wanted_;
  int64_t last_copy_ = 1;
};

}  // namespace ringsum

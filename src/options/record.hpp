// The options that decide the numbers, in the three forms that an output keeps them in.
#pragma once

#include <string>
#include <vector>

#include "output/description.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

struct RecordedOptions {
  std::vector<Setting> settings;
  std::vector<std::string> arguments;
  // Without the content of files, of which the caller adds checksums.
  std::vector<std::string> fingerprint;
};

RecordedOptions record_options(Options options);

// Of a file, a pattern or file.h5::/path.
std::string absolute_input(const std::string& input);

}  // namespace ringsum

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
  // Leaves out the names of files, which count by their content.
  std::vector<std::string> fingerprint;
};

RecordedOptions record_options(const Options& options);

// Of a file, a pattern or file.h5::/path.
std::string absolute_input(const std::string& input);

// By the names of --trust. Throws InputError for any other.
void set_trust(Trust& trust, const std::string& name);
std::vector<std::string> trusted(const Trust& trust);

}  // namespace ringsum

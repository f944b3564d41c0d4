// The JSON files of pyFAI-integrate and pyFAI's Worker, versions 1 to 5.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "common/notify.hpp"
#include "ringsum/options.hpp"

namespace ringsum {

// Fills `options` from the file, apart from what the flags in `given` ("poni", "radial-range", ...)
// have already put there. Both throw InputError for a setting that cannot be honoured.
void apply_config(const std::filesystem::path& path, Options& options, const Notify& notify,
                  const std::set<std::string>& given = {});
void apply_config_text(std::string_view text, const std::filesystem::path& origin, Options& options,
                       const Notify& notify, const std::set<std::string>& given = {});

}  // namespace ringsum

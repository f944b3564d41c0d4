// The `info` command.
#pragma once

#include <fmt/format.h>

#include "run/info.hpp"

namespace ringsum {

inline int run_info(const SourceOptions& options, bool json) {
  fmt::print("{}", describe_inputs(options, json ? InfoFormat::json : InfoFormat::text));
  return 0;
}

}  // namespace ringsum

// How the library tells its caller something without printing.
#pragma once

#include <functional>
#include <string>

namespace ringsum {

// Receives one sentence with no trailing newline. Never empty.
using Notify = std::function<void(const std::string&)>;

}  // namespace ringsum

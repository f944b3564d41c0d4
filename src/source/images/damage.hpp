// How the image readers give up.
#pragma once

#include <fmt/format.h>

#include <utility>

#include "common/error.hpp"

namespace ringsum::images {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> cause, Args&&... args) {
  throw FrameError(FrameStatus::damaged, fmt::format(cause, std::forward<Args>(args)...));
}

}  // namespace ringsum::images

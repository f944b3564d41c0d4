// The ways a job goes wrong. Each message names the thing, the cause and, if known, the mend.
#pragma once

#include <stdexcept>
#include <string>

#include "ringsum/types.hpp"

namespace ringsum {

// The arguments or inputs are refused before any work.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The run cannot go on.
class RunError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One frame cannot be had; the run goes on. The message is the cause alone: the pipeline adds the
// file and the frame number.
class FrameError : public std::runtime_error {
 public:
  FrameError(FrameStatus status, const std::string& cause)
      : std::runtime_error(cause), status_(status) {}
  FrameStatus status() const { return status_; }

 private:
  FrameStatus status_;
};

}  // namespace ringsum

// How a caller follows a run, stops it, and learns what came of it.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "ringsum/types.hpp"

namespace ringsum {

// In frames, of those that this run has to do.
struct Progress {
  int64_t done = 0;
  int64_t total = 0;
};

// The functions are called only from the thread that started the run.
struct Observer {
  std::function<void(const std::string&)> notify;
  std::function<void(const std::string&)> warn;  // that a device failed
  std::function<void(Progress)> progress;        // about ten times a second; may be empty
  const std::atomic<bool>* stop = nullptr;       // set it, from anywhere, to end the run early

  bool stopped() const { return stop != nullptr && *stop; }
};

// Frames that follow each other among those taken, in one file, and failed alike.
struct Failure {
  FrameStatus status = FrameStatus::missing;
  std::string cause;
  std::filesystem::path file;
  std::string dataset;
  int64_t count = 1;
  int64_t first_number = 0, last_number = 0;  // in the input series
  int64_t first_index = 0, last_index = 0;    // in the file or dataset
};

struct DeviceUse {
  std::string name;
  std::string kernel;
  int threads = 0;      // the most that served it at once
  int64_t frames = 0;   // flagged ones included
  std::string failure;  // empty unless the device was lost
  int rank = -1;        // under MPI
};

struct Summary {
  int64_t frames = 0;
  int64_t frames_ok = 0;       // those of earlier runs included
  int64_t frames_resumed = 0;  // integrated by earlier runs
  int64_t frames_failed = 0;
  int64_t rows = 0;
  int64_t rows_ok = 0;
  int64_t overloads = 0;  // pixels, over all the frames
  std::vector<Failure> failures;

  std::vector<DeviceUse> devices;
  std::string device_reason;
  int numa_nodes = 0;  // that threads were kept on; 0 if they were left free
  double setup_seconds = 0;
  double seconds = 0;
  std::string error;  // why the run could not go on; empty if it ended or was stopped

  int64_t frames_not_done() const { return frames - frames_ok - frames_failed; }
};

}  // namespace ringsum

// The scans that the inputs hold, for a run that makes a result of each.
#pragma once

#include <span>

#include "source/source.hpp"

namespace ringsum {

struct ListedScan {
  enum class State : uint8_t {
    finished,
    aborted,     // it has ended, short of the frames that it promised
    unfinished,  // it is still running, or its writer was killed
  };

  std::string name;                   // file.h5::/2.1, or its first file
  std::vector<std::string> inputs{};  // arguments that name just this scan again

  // The fields of an output's name.
  std::filesystem::path folder{};  // from the input's; empty for that one, and never with ".."
  std::string stem{};
  int64_t number = 0;
  std::string camera{};

  std::string title{}, start_time{};
  std::vector<std::string> cameras{};  // of those asked for
  int64_t frames = 0;                  // promised; those that it lacks will be flagged
  bool is_image_series = false;        // of image files, and not HDF5
  State state = State::finished;
  std::string shortfall{};  // a sentence that names it, unless it is finished
  std::string refusal{};    // why it cannot be integrated, if that shows without opening it
};

// "finished", "aborted" or "unfinished".
const char* name(ListedScan::State state);

// Numbers and inclusive ranges, such as "2-40,45" or "7-".
class ScanNumbers {
 public:
  // Empty text stands for all. Throws InputError.
  explicit ScanNumbers(const std::string& text);
  bool contains(int64_t number) const;

 private:
  std::vector<std::pair<int64_t, int64_t>> ranges_;
};

// Each scan comes once, however it is reached. Thread-safe.
class ScanList {
 public:
  // Opens no data file of a Bliss scan. Throws InputError if there is no scan at all.
  ScanList(const SourceOptions& options, const Notify& notify, const Notify& warn);
  ~ScanList();

  // In the order of the arguments, and within each in natural order.
  const std::vector<ListedScan>& scans() const { return scans_; }
  // Those that lack the camera, or have no images at all.
  const std::vector<ListedScan>& skipped() const { return skipped_; }

  // The scans as one Series, which may outlive the list. One that cannot be read keeps flagged rows
  // among others, and is refused alone. `warn` hears each shortfall. Throws InputError.
  std::unique_ptr<Source> open(std::span<const size_t> scans, const Notify& notify,
                               const Notify& warn) const;

 private:
  struct State;

  std::vector<ListedScan> scans_, skipped_;
  std::unique_ptr<State> state_;
};

}  // namespace ringsum

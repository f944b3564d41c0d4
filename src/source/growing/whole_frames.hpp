// Whether a frame has been written in full, in files that are still being written.
#pragma once

#include <chrono>
#include <map>
#include <string>

#include "source/files/scan.hpp"

namespace ringsum {

using PollClock = std::chrono::steady_clock;

// Files are polled, as inotify misses what other machines write.
constexpr std::chrono::milliseconds poll_pause(250);

inline double seconds_from(PollClock::time_point start) {
  return std::chrono::duration<double>(PollClock::now() - start).count();
}

// Remembers since when each file has had its size and time.
class FileWatch {
 public:
  void begin_poll() { poll_start_ = PollClock::now(); }
  // Looks at the file. All zero if it is absent.
  FileStamp note(const std::filesystem::path& file);
  // It has not changed since well before this poll, so what the poll has read of it is all there
  // is. A downloader may allocate ahead, and then only this tells.
  bool is_settled(const std::filesystem::path& file);
  void forget(const std::filesystem::path& file) { files_.erase(file); }

 private:
  struct Seen {
    FileStamp stamp;
    PollClock::time_point since;
  };

  std::map<std::string, Seen> files_;
  PollClock::time_point poll_start_;
};

// Spares opening files that have not changed.
class Changes {
 public:
  explicit Changes(FileWatch& watch) : watch_(watch) {}
  Changes(const Changes&) = delete;
  Changes& operator=(const Changes&) = delete;
  ~Changes() { start_anew(); }

  void add(const std::filesystem::path& file) {
    if (stamps_.try_emplace(file, watch_.note(file)).second) quiet_polls_ = 0;
  }
  void add(const Scan& scan) {
    for (const Store* store : scan.stores()) add(store->file);
    for (const std::filesystem::path& file : scan.other_files) add(file);
  }

  // Whether any file has changed since the last call.
  bool look() {
    bool has_changed = false;
    for (auto& [file, before] : stamps_) {
      const FileStamp stamp = watch_.note(file);
      has_changed |= stamp.size != before.size || stamp.modified != before.modified;
      before = stamp;
    }
    quiet_polls_ = has_changed ? 0 : quiet_polls_ + 1;
    if (has_changed) last_change_ = PollClock::now();
    return has_changed;
  }

  // Files settle a poll after their last change. A file that was not foreseen may appear any time.
  bool is_worth_opening() const { return quiet_polls_ < 4 || quiet_polls_ % 16 == 0; }
  double quiet_seconds() const { return seconds_from(last_change_); }

  void start_anew() {
    for (const auto& entry : stamps_) watch_.forget(entry.first);
    stamps_.clear();
    last_change_ = PollClock::now();
  }

 private:
  FileWatch& watch_;
  std::map<std::filesystem::path, FileStamp> stamps_;
  int64_t quiet_polls_ = 0;
  PollClock::time_point last_change_ = PollClock::now();
};

// For a scan that was read in this poll.
class WholeFrames {
 public:
  // With `has_ended`, the writer has said that it is done, so its closed files need not settle, and
  // the one that holds the scan may stay open.
  WholeFrames(const Scan& scan, FileWatch& watch, bool has_ended);

  // Why the frame may be incomplete; no fault if it is whole. Ask in rising order.
  Fault check(int64_t frame);
  // Whether every file that holds frames is there, closed and settled.
  bool are_files_finished();

 private:
  bool is_finished(const std::filesystem::path& file);
  Fault check_stored(const Stack& stack, int64_t image);

  const Scan& scan_;
  FileWatch& watch_;
  bool has_ended_;
  std::vector<const Store*> stores_;
  std::map<std::string, bool> finished_;
  std::map<std::string, uint64_t> provable_;  // the sizes of files whose chunks prove their images
  size_t range_ = 0;
  int64_t range_start_ = 0;
};

// Why an image file's last frame cannot be had; no fault if it can.
Fault check_last_image(const Scan& scan);

}  // namespace ringsum

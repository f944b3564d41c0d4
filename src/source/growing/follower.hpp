// Follows the files of one scan, and hands on its frames as they become whole.
//
// At each change the files are opened anew, just as `integrate` would open them. So every run of
// frames has a Series of its own, which holds them with all that the files say of them.
#pragma once

#include <map>
#include <memory>
#include <optional>

#include "source/files/found_scans.hpp"
#include "source/files/series.hpp"
#include "source/growing/whole_frames.hpp"
#include "source/scan_feed.hpp"

namespace ringsum {

// The next frames of the scan.
struct Arrival {
  int64_t count = 0;
  std::shared_ptr<const Series> series{};  // null if no file has them
  int64_t first = 0;                       // in that
  Fault fault{};                           // if they are lost
  std::filesystem::path file{};            // that they are lost from
  // For these frames alone. The monitors go under the names that they were asked for by.
  std::vector<FrameValues> values{};
  std::map<std::string, FrameValues> monitors{};
};

struct Poll {
  std::vector<Arrival> arrivals;
  std::optional<int64_t> promised;  // for the whole scan
  bool has_changed = false;         // something of this scan was written
  bool has_more = false;            // that the next poll can take at once
  bool has_ended = false;
  std::string problem;  // why the next frame is not there, if it is more than not yet written
};

class Follower {
 public:
  virtual ~Follower() = default;
  // With `gives_up`, what is not whole by now is lost, and the scan ends.
  virtual Poll poll(bool gives_up) = 0;
  // Whether a later scan's arrival shows that this one is over.
  virtual bool yields_to_later_scans() const = 0;
};

// A file of a numbered series.
struct NextFile {
  Input input;
  std::vector<std::filesystem::path> passed{};  // absent, before it in the count
};

// The files that go on from a scan's first. It outlives its follower.
class FileSupply {
 public:
  virtual ~FileSupply() = default;
  virtual std::optional<NextFile> peek() = 0;
  virtual void pop() = 0;
  virtual bool may_bring_more() const = 0;
  // When the last of its files was written, in nanoseconds by the file system's clock.
  virtual int64_t latest_time() const = 0;
};

// `like` was read from `first`, or from a later file of the series. Without a `supply`, that file
// is the whole scan.
std::unique_ptr<Follower> follow_files(const Input& first, Scan like,
                                       std::unique_ptr<FileSupply> supply,
                                       const FeedOptions& options, FileWatch& watch);
std::unique_ptr<Follower> follow_bliss_scan(const FoundScan& scan, const FeedOptions& options,
                                            FileWatch& watch);

}  // namespace ringsum

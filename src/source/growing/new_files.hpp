// The files that appear where the inputs point, sorted into numbered series.
#pragma once

#include <deque>
#include <map>
#include <set>

#include "source/growing/follower.hpp"

namespace ringsum {

// Files of one folder whose names differ only in their last count, and in fields that count
// nothing: times, identifiers and numbers with a unit.
struct FileGroup {
  struct File {
    Input input;
    std::string labels;  // those other fields
  };

  bool is_counted = false;             // otherwise its files are numbered as they appear
  std::multimap<int64_t, File> files;  // that no scan has taken, by count
  int64_t appeared = 0;
  int64_t latest_time = 0;
  std::set<std::string> ended, unwanted;  // the labels of such scans
};

class NewFiles {
 public:
  NewFiles(const FeedOptions& options, FileWatch& watch) : options_(options), watch_(watch) {}

  // Adds the files that have appeared.
  void look();
  // In the order in which they appeared. They never move.
  std::deque<FileGroup>& groups() { return groups_; }
  // Whether each input is the name of one file, and all of those have appeared.
  bool is_complete() const { return is_complete_; }
  bool has_seen(const std::filesystem::path& file) const;

  // Takes the group's first file out, and gives those that go on from it.
  std::unique_ptr<FileSupply> begin_series(FileGroup& group);

 private:
  bool have_folders_changed() const;
  void take(const std::vector<Input>& files, std::vector<std::string>& subfolders);
  void add(const Input& input);
  void watch_folder(const std::filesystem::path& folder);

  const FeedOptions& options_;
  FileWatch& watch_;
  std::set<std::string> seen_;
  std::deque<FileGroup> groups_;
  std::map<std::string, FileGroup*> by_name_;
  std::map<std::filesystem::path, int64_t> folder_times_;
  PollClock::time_point next_listing_;
  bool is_complete_ = false;
};

}  // namespace ringsum

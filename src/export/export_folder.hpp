// The folder that an export goes to. Its hidden record says which files exports have written there,
// so that only those are ever replaced, and index.csv lists the text files among them.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/notify.hpp"
#include "output/destination.hpp"

namespace ringsum {

// What index.csv says of one file.
struct IndexLine {
  std::string result, scan_name, title;
  std::vector<std::string> names;  // of the numbers
  std::vector<double> numbers;
};

class ExportFolder {
 public:
  // Changes nothing. Throws InputError.
  ExportFolder(const std::filesystem::path& folder, bool overwrite);

  // Throws InputError unless the file may be written. `content` is asked for only if it must be.
  void check(const std::filesystem::path& file, const std::function<std::string()>& content);

  // These throw RunError. The first waits for other exports into the folder.
  void begin();
  void write(const std::filesystem::path& file, const std::string& content, const IndexLine* line);
  // Returns once the storage has the files, the index and the record.
  void finish(const Notify& warn);

 private:
  struct Entry {
    uint32_t checksum = 0;
    std::vector<std::string> texts{};  // as in IndexLine; none for a file that is not listed
    size_t names = 0;                  // a place in names_
    std::string numbers{};             // with commas between
  };

  void read_record();
  std::string key_of(const std::filesystem::path& file) const;
  std::string index_text() const;
  void write_index(const Notify& warn);

  std::filesystem::path folder_;
  bool overwrite_;
  std::optional<OutputLock> lock_;
  std::map<std::string, Entry> entries_;
  std::vector<std::vector<std::string>> names_;
  uint32_t index_checksum_ = 0;
  std::map<std::string, bool> replaces_;  // for each file that was checked
  bool has_new_lines_ = false;
};

}  // namespace ringsum

// The place that an output goes to: the file behind its name, who may read it, and who is writing.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>

namespace ringsum {

// The absolute name that writing to `path` reaches, whether or not there is a file yet.
std::filesystem::path behind_links(const std::filesystem::path& path);

// Whether `path` names this open file.
bool names_file(const std::filesystem::path& path, int descriptor);

// Throws RunError, with errno's text.
[[noreturn]] void fail_to(const char* action, const std::filesystem::path& path);

// Throws InputError, for a file that may not be replaced.
[[noreturn]] void refuse_to_replace(const std::filesystem::path& path, const std::string& reason);

// Throws InputError, for an output that another run is writing.
[[noreturn]] void refuse_as_busy(const std::filesystem::path& path);

// Those of a file that is about to be replaced.
class Permissions {
 public:
  // Nothing if there is no such file.
  static std::optional<Permissions> of(const std::filesystem::path& path);

  // As far as this user may, and never so that more people can read it.
  void give_to(int descriptor) const;

 private:
  struct stat status_ = {};
  std::string access_list_;
};

// Keeps other runs off an output, through the empty file .NAME.lock. A write lock on the output
// itself would shut its readers out on NFS. A file system without locks gives no protection.
class OutputLock {
 public:
  enum class IfHeld {
    refuse,
    wait,
    wait_briefly,  // and then refuse, as the holder may be suspended
    share          // such runs must take turns to make and destroy it
  };

  // Throws InputError if another run holds it, and RunError.
  explicit OutputLock(const std::filesystem::path& output, IfHeld if_held = IfHeld::refuse);
  OutputLock(OutputLock&& other) noexcept;
  OutputLock& operator=(OutputLock&&) = delete;
  ~OutputLock();

  bool was_held_by_others() const { return was_held_; }

  // Waits until all that was written to the output's file system is stored. Throws RunError.
  void sync_file_system() const;

 private:
  std::filesystem::path output_;
  std::filesystem::path path_;
  int descriptor_ = -1;
  bool was_held_ = false;
};

// Waits until the name that `path` leads to is stored. Throws RunError.
void sync_folder_of(const std::filesystem::path& path);

}  // namespace ringsum

// libhdf5, made safe to call from any thread and without leaks.
#pragma once

#include <hdf5.h>

#include <cstdint>
#include <filesystem>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ringsum::hdf5 {

// libhdf5 may not be thread-safe, so every call to it is made while one of these lives. Locks nest.
// The functions in this header take it themselves.
class Lock {
 public:
  Lock();
  ~Lock();

 private:
  std::scoped_lock<std::recursive_mutex> held_;
};

// A call failed. Callers turn it into an InputError, a RunError or a FrameError.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Why the last call failed. Ask under the Lock that the call was made under.
std::string last_error();

// Returns `result`, or throws Error("<what>: <last_error()>") if it is negative.
template <class Result>
Result check(Result result, std::string_view what) {
  if (result < 0) throw Error(std::string(what) + ": " + last_error());
  return result;
}

// Owns an identifier of any kind. A negative one makes an empty handle.
//
// A group, dataset or attribute remembers its input, which is that of the handle last used in this
// thread. Using a handle so tells watch.hpp which file the next call is about.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id);
  Handle(hid_t id, std::string_view what) : Handle(check(id, what)) {}
  Handle(Handle&& other) noexcept : id_(other.release()), file_(other.file_) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    std::swap(file_, other.file_);
    return *this;
  }
  ~Handle();

  operator hid_t() const;
  bool valid() const { return id_ >= 0; }
  // For a caller that must see whether closing fails.
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  friend Handle open_read_only(const std::filesystem::path& path);

  hid_t id_ = H5I_INVALID_HID;
  std::optional<const char*> file_;  // none for a type, a space or a list; null for an output
};

// Takes no file lock and heeds none, whatever HDF5_USE_FILE_LOCKING says. Throws Error, also for a
// file that has crashed libhdf5 in an earlier start of this command.
Handle open_read_only(const std::filesystem::path& path);

// The values of an attribute or a dataset, in storage order. Empty if it is absent, unreadable or
// of another class.
std::vector<std::string> string_attributes(hid_t object, const char* name);
std::vector<double> number_attributes(hid_t object, const char* name);
std::vector<std::string> read_strings(hid_t dataset);
std::vector<double> read_numbers(hid_t dataset);

// The first of them.
std::optional<std::string> string_attribute(hid_t object, const char* name);
std::optional<double> number_attribute(hid_t object, const char* name);

// Of a dataset; empty for a scalar. Throws Error.
std::vector<int64_t> dimensions(hid_t dataset);

}  // namespace ringsum::hdf5

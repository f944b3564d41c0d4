// Preloaded, it makes libhdf5 fail on chosen files, whatever its version survives.
//
// FAULTY_CALL is "object", "attribute", "chunk" (not the first, which set-up looks at), or "write"
// for a call that is not libhdf5's. FAULTY_FILES lists names, FAULTY_OBJECT may name the one
// object, and FAULT says what happens. Each file that is opened adds a byte to OPENING_LOG.
// With FAULT_AFTER, only one write meets the fault: a little after that file has appeared. With
// FAULT_UNTIL, none does once that file is there.
#include <dlfcn.h>
#include <fcntl.h>
#include <hdf5.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string_view>

namespace {

std::string_view setting(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool exists(std::string_view file) { return access(file.data(), F_OK) == 0; }

volatile int forever = 1;

int recurse(const volatile char* above) {
  const volatile char frame[256] = {*above};
  return forever != 0 ? recurse(frame) + frame[0] : 0;
}

void fail() {
  const std::string_view fault = setting("FAULT");
  if (fault == "crash") raise(SIGSEGV);
  if (fault == "stop") raise(SIGSTOP);
  if (fault == "abort") std::abort();
  if (fault == "recursion") recurse("");
  static bool has_waited = false;
  if (fault == "wait" && !has_waited) has_waited = sleep(1) == 0;
  if (fault != "loop") return;
  close(creat("looping", 0600));
  while (forever != 0) continue;
}

void fail_on(std::string_view call, hid_t object) {
  char path[4096] = "/";
  if (setting("FAULTY_CALL") != call || H5Fget_name(object, path + 1, sizeof path - 1) < 0) return;
  if (setting("FAULTY_FILES").find(std::strrchr(path, '/') + 1) != std::string_view::npos) fail();
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

extern "C" {

hid_t H5Fopen(const char* name, unsigned flags, hid_t access) {
  if (const int log = open(setting("OPENING_LOG").data(), O_WRONLY | O_APPEND); log >= 0) {
    if (write(log, ".", 1) != 1 || close(log) != 0) std::abort();
  }
  return REAL(H5Fopen)(name, flags, access);
}

hid_t H5Oopen(hid_t group, const char* name, hid_t list) {
  const std::string_view only = setting("FAULTY_OBJECT");
  if (only.empty() || only == name) fail_on("object", group);
  return REAL(H5Oopen)(group, name, list);
}

herr_t H5Aread(hid_t attribute, hid_t type, void* out) {
  fail_on("attribute", attribute);
  return REAL(H5Aread)(attribute, type, out);
}

#if H5_VERSION_GE(2, 0, 0)
herr_t H5Dread_chunk2(hid_t dataset, hid_t list, const hsize_t* corner, uint32_t* filters,
                      void* out, size_t* capacity) {
  if (corner[0] > 0) fail_on("chunk", dataset);
  return REAL(H5Dread_chunk2)(dataset, list, corner, filters, out, capacity);
}
#else
herr_t H5Dread_chunk(hid_t dataset, hid_t list, const hsize_t* corner, uint32_t* filters,
                     void* out) {
  if (corner[0] > 0) fail_on("chunk", dataset);
  return REAL(H5Dread_chunk)(dataset, list, corner, filters, out);
}
#endif

ssize_t pwrite(int file, const void* bytes, size_t size, off_t offset) {
  constexpr int writes_before = 8;
  static int writes = 0;
  const std::string_view awaited = setting("FAULT_AFTER");
  if (setting("FAULTY_CALL") == "write") {
    // Or a second thread could look before a stop, and stop again after the file has come.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const bool is_due = awaited.empty() || (exists(awaited) && writes++ == writes_before);
    if (is_due && !exists(setting("FAULT_UNTIL"))) fail();
  }
  return REAL(pwrite)(file, bytes, size, offset);
}
}

#include "hdf5/driver.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <tuple>

#if H5_VERSION_GE(1, 13, 0)
#include <H5FDdevelop.h>
#endif

#include "common/input_file.hpp"
#include "hdf5/metadata_hints.hpp"

namespace ringsum::hdf5 {
namespace {

constexpr haddr_t largest_address = std::numeric_limits<int64_t>::max();

struct OpenFile : H5FD_t {
  explicit OpenFile(const char* name)
      : H5FD_t{},
        file(name),
        size(file.size()),
        modified(stamp_of(name).value_or(FileStamp{}).modified) {}

  InputFile file;
  uint64_t size;
  int64_t modified;
  haddr_t stated_end = 0;
};

// A read into this object is not made: its place is written there instead. Guarded by the Lock.
ChunkPlace recorder;

void push_error(const char* text) {
  H5Epush2(H5E_DEFAULT, "", "", 0, H5E_ERR_CLS, H5E_VFL, H5E_READERROR, "%s", text);
}

H5FD_t* open_file(const char* name, unsigned flags, hid_t, haddr_t) {
  if ((flags & H5F_ACC_RDWR) != 0) return nullptr;
  try {
    return new OpenFile(name);
  } catch (const std::exception& error) {
    push_error(error.what());
    return nullptr;
  }
}

herr_t read_file(H5FD_t* base, H5FD_mem_t kind, hid_t, haddr_t offset, size_t size, void* out) {
  if (out == &recorder) {
    recorder = {.offset = offset, .size = size};
    return 0;
  }
  const auto& open = *static_cast<OpenFile*>(base);
  // libhdf5 reads past the end of a header. Pixels and B-tree nodes must be whole.
  const bool may_be_short = kind != H5FD_MEM_DRAW && kind != H5FD_MEM_BTREE && offset < open.size;
  const size_t wanted = may_be_short ? std::min<uint64_t>(size, open.size - offset) : size;
  try {
    open.file.read(offset, {static_cast<uint8_t*>(out), wanted});
    if (kind == H5FD_MEM_BTREE) {
      for (const uint64_t child : index_children({static_cast<const uint8_t*>(out), wanted})) {
        open.file.descriptor()->request(open.base_addr + child, size);
      }
    }
  } catch (const std::exception& error) {
    push_error(error.what());
    return -1;
  }
  std::memset(static_cast<uint8_t*>(out) + wanted, 0, size - wanted);
  return 0;
}

H5FD_class_t driver_class() {
  H5FD_class_t driver{};
#if H5_VERSION_GE(1, 13, 2)
  driver.version = H5FD_CLASS_VERSION;
  driver.value = 509;  // from the range that is left free for private use
#endif
  driver.name = "ringsum";
  driver.maxaddr = largest_address;
  driver.fc_degree = H5F_CLOSE_WEAK;
  driver.open = open_file;
  driver.close = [](H5FD_t* file) -> herr_t {
    delete static_cast<OpenFile*>(file);
    return 0;
  };
  // libhdf5 shares its caches between the openings of one file. One that has been written to since
  // must count as another, or its new frames would not be seen.
  driver.cmp = [](const H5FD_t* a, const H5FD_t* b) {
    const auto key = [](const H5FD_t* file) {
      const auto& open = *static_cast<const OpenFile*>(file);
      return std::tie(open.file.path().native(), open.size, open.modified);
    };
    const auto order = key(a) <=> key(b);
    return std::is_lt(order) ? -1 : int{std::is_gt(order)};
  };
  // A file that is being written is longer than it states.
  driver.get_eoa = [](const H5FD_t* file, H5FD_mem_t) -> haddr_t {
    const auto& open = *static_cast<const OpenFile*>(file);
    return std::max<haddr_t>(open.stated_end, open.size);
  };
  driver.set_eoa = [](H5FD_t* file, H5FD_mem_t, haddr_t end) -> herr_t {
    static_cast<OpenFile*>(file)->stated_end = end;
    return 0;
  };
  driver.get_eof = [](const H5FD_t*, H5FD_mem_t) { return largest_address / 2; };
  driver.read = read_file;
  driver.write = [](H5FD_t*, H5FD_mem_t, hid_t, haddr_t, size_t, const void*) { return -1; };
  return driver;
}

}  // namespace

hid_t read_only_driver() {
  static const H5FD_class_t description = driver_class();
  static const hid_t driver = H5FDregister(&description);
  return driver;
}

bool find_chunk(hid_t dataset, const hsize_t* corner, ChunkPlace& place) {
  recorder = {};
  uint32_t skipped = 0;
#if H5_VERSION_GE(2, 0, 0)
  size_t capacity = std::numeric_limits<size_t>::max();
  if (H5Dread_chunk2(dataset, H5P_DEFAULT, corner, &skipped, &recorder, &capacity) < 0)
    return false;
#else
  if (H5Dread_chunk(dataset, H5P_DEFAULT, corner, &skipped, &recorder) < 0) return false;
#endif
  place = {recorder.offset, recorder.size, skipped};
  return true;
}

}  // namespace ringsum::hdf5

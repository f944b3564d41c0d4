#include "hdf5/handle.hpp"

#include <cstring>
#include <utility>

#include "common/fork_locks.hpp"
#include "common/limits.hpp"
#include "hdf5/driver.hpp"
#include "hdf5/watch.hpp"

namespace ringsum::hdf5 {
namespace {

std::recursive_mutex& library_mutex() {
  // Never destroyed, as handles may be closed during exit.
  static auto* const mutex = [] {
    auto* const made = new std::recursive_mutex;
    hold_across_fork(*made);
    return made;
  }();
  return *mutex;
}

bool is_number(hid_t type) {
  const H5T_class_t kind = H5Tget_class(type);
  return kind == H5T_INTEGER || kind == H5T_FLOAT || kind == H5T_ENUM;
}

// `read(memory_type, buffer)` is H5Aread or H5Dread.
template <class Read>
std::vector<double> numbers_of(const Handle& type, const Handle& space, const Read& read) {
  const hssize_t count = H5Sget_simple_extent_npoints(space);
  if (!is_number(type) || count <= 0 || count > limits::frames) return {};
  std::vector<double> values(count);
  if (read(H5T_NATIVE_DOUBLE, values.data()) < 0) return {};
  return values;
}

template <class Read>
std::vector<std::string> variable_strings(hid_t type, size_t count, const Read& read) {
  std::vector<char*> texts(count);
  if (read(type, texts.data()) < 0) return {};
  std::vector<std::string> values;
  for (char* text : texts) {
    values.emplace_back(text != nullptr ? text : "");
    H5free_memory(text);
  }
  return values;
}

template <class Read>
std::vector<std::string> fixed_strings(hid_t type, size_t count, const Read& read) {
  const size_t width = H5Tget_size(type);
  if (width == 0 || width > limits::header_bytes / count) return {};
  std::vector<char> texts(width * count);
  if (read(type, texts.data()) < 0) return {};
  std::vector<std::string> values;
  for (size_t start = 0; start < texts.size(); start += width) {
    std::string& text = values.emplace_back(&texts[start], strnlen(&texts[start], width));
    text.erase(text.find_last_not_of(' ') + 1);
  }
  return values;
}

template <class Read>
std::vector<std::string> strings_of(const Handle& type, const Handle& space, const Read& read) {
  const hssize_t count = H5Sget_simple_extent_npoints(space);
  if (H5Tget_class(type) != H5T_STRING || count <= 0 || count > limits::header_bytes) return {};
  return H5Tis_variable_str(type) > 0 ? variable_strings(type, count, read)
                                      : fixed_strings(type, count, read);
}

Handle open_attribute(hid_t object, const char* name) {
  return H5Aexists(object, name) > 0 ? Handle(H5Aopen(object, name, H5P_DEFAULT)) : Handle();
}

template <class T>
std::optional<T> first_of(std::vector<T> values) {
  if (values.empty()) return std::nullopt;
  return std::move(values.front());
}

}  // namespace

Lock::Lock() : held_(library_mutex()) {
  // A thread-safe libhdf5 keeps this setting for each thread.
  thread_local bool silenced = false;
  if (!std::exchange(silenced, true)) H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  watch::enter();
}

Lock::~Lock() { watch::leave(); }

std::string last_error() {
  const Lock lock;
  std::string innermost;
  const auto keep_first = [](unsigned, const H5E_error2_t* error, void* data) -> herr_t {
    auto& text = *static_cast<std::string*>(data);
    if (text.empty() && error->desc != nullptr) text = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &innermost);
  // A failed system call is described at length, with the useful part quoted.
  constexpr std::string_view marker = "error message = '";
  if (const size_t at = innermost.find(marker); at != std::string::npos) {
    const size_t start = at + marker.size();
    return innermost.substr(start, innermost.find('\'', start) - start);
  }
  return innermost.empty() ? "libhdf5 gives no reason" : innermost;
}

Handle::Handle(hid_t id) : id_(id) {
  if (!valid() || !watch::is_on()) return;
  const Lock lock;
  const H5I_type_t kind = H5Iget_type(id);
  if (kind == H5I_FILE) file_ = nullptr;
  if (kind == H5I_GROUP || kind == H5I_DATASET || kind == H5I_ATTR) file_ = watch::file_in_hand();
}

Handle::~Handle() {
  if (!valid()) return;
  const Lock lock;
  const char* const in_hand = watch::file_in_hand();
  H5Idec_ref(*this);
  watch::turn_to(in_hand);
}

Handle::operator hid_t() const {
  if (file_) watch::turn_to(*file_);
  return id_;
}

Handle open_read_only(const std::filesystem::path& path) {
  const Lock lock;
  const char* const name = watch::admit(path);
  watch::turn_to(name);
  const Handle access(H5Pcreate(H5P_FILE_ACCESS), "cannot start libhdf5");
  check(H5Pset_driver(access, read_only_driver(), nullptr), "cannot start libhdf5");
  // find_chunk needs reads to reach the driver as they are.
  check(H5Pset_page_buffer_size(access, 0, 0, 0), "cannot start libhdf5");
  Handle file(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access), "cannot open it as HDF5");
  file.file_ = name;
  return file;
}

std::vector<std::string> string_attributes(hid_t object, const char* name) {
  const Lock lock;
  const Handle attribute = open_attribute(object, name);
  if (!attribute.valid()) return {};
  return strings_of(Handle(H5Aget_type(attribute)), Handle(H5Aget_space(attribute)),
                    [&](hid_t type, void* out) { return H5Aread(attribute, type, out); });
}

std::vector<double> number_attributes(hid_t object, const char* name) {
  const Lock lock;
  const Handle attribute = open_attribute(object, name);
  if (!attribute.valid()) return {};
  return numbers_of(Handle(H5Aget_type(attribute)), Handle(H5Aget_space(attribute)),
                    [&](hid_t type, void* out) { return H5Aread(attribute, type, out); });
}

std::vector<std::string> read_strings(hid_t dataset) {
  const Lock lock;
  return strings_of(Handle(H5Dget_type(dataset)), Handle(H5Dget_space(dataset)),
                    [&](hid_t type, void* out) {
                      return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out);
                    });
}

std::vector<double> read_numbers(hid_t dataset) {
  const Lock lock;
  return numbers_of(Handle(H5Dget_type(dataset)), Handle(H5Dget_space(dataset)),
                    [&](hid_t type, void* out) {
                      return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, out);
                    });
}

std::optional<std::string> string_attribute(hid_t object, const char* name) {
  return first_of(string_attributes(object, name));
}

std::optional<double> number_attribute(hid_t object, const char* name) {
  return first_of(number_attributes(object, name));
}

std::vector<int64_t> dimensions(hid_t dataset) {
  const Lock lock;
  const Handle space(H5Dget_space(dataset), "cannot read the dataset's shape");
  hsize_t sizes[H5S_MAX_RANK];
  const int rank =
      check(H5Sget_simple_extent_dims(space, sizes, nullptr), "cannot read the dataset's shape");
  return {sizes, sizes + rank};
}

}  // namespace ringsum::hdf5

#include "hdf5/samples.hpp"

#include <bit>
#include <cstring>
#include <utility>

#include "codec/filters.hpp"
#include "common/region.hpp"

namespace ringsum::hdf5 {
namespace {

// libhdf5's name for the little-endian form. Needs the Lock.
hid_t memory_type(SampleType type) {
  if (type.kind == SampleType::floating) return type.bytes == 4 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
  const hid_t integers[2][4] = {{H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE},
                                {H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE}};
  return integers[type.kind == SampleType::signed_integer][std::countr_zero(type.bytes)];
}

bool has_usual_layout(hid_t type, SampleType samples) {
  if (samples.bytes == 1) return H5Tget_size(type) == 1 && H5Tget_precision(type) == 8;
  const Handle usual(H5Tcopy(memory_type(samples)));
  if (samples.big_endian) H5Tset_order(usual, H5T_ORDER_BE);
  return H5Tequal(type, usual) > 0;
}

// A filter is not told the size to expect. Only the pages that are filled cost memory.
constexpr size_t largest_lent_chunk = size_t{1} << 30;

bool yields_to_other_filters = false;

template <int Id>
size_t decode_for_library(unsigned flags, size_t parameter_count, const unsigned* parameters,
                          size_t size, size_t* capacity, void** bytes) {
  if ((flags & H5Z_FLAG_REVERSE) == 0) return 0;
  try {
    PooledBuffer data(size);
    std::memcpy(data.data(), *bytes, size);
    undo_filter({Id, {parameters, parameters + parameter_count}}, largest_lent_chunk, data);
    void* decoded = H5allocate_memory(data.size(), false);
    if (decoded == nullptr) return 0;
    std::memcpy(decoded, data.data(), data.size());
    H5free_memory(std::exchange(*bytes, decoded));
    return *capacity = data.size();
  } catch (const std::exception& error) {
    H5Epush2(H5E_DEFAULT, "", "", 0, H5E_ERR_CLS, H5E_PLINE, H5E_READERROR, "%s", error.what());
    return 0;
  }
}

template <int Id>
void lend(const char* name) {
  if (yields_to_other_filters && H5Zfilter_avail(Id) > 0) return;
  // It claims to encode, or libhdf5 would refuse to create the datasets that we write chunks into.
  const H5Z_class2_t filter{H5Z_CLASS_T_VERS,      Id, 1, 1, name, nullptr, nullptr,
                            decode_for_library<Id>};
  H5Zregister(&filter);
}

}  // namespace

std::optional<StoredType> stored_type_of(const Node& dataset) {
  const Lock lock;
  if (!dataset.is_dataset()) return std::nullopt;
  Handle type(H5Dget_type(dataset.id()));
  if (H5Tget_class(type) == H5T_ENUM) type = Handle(H5Tget_super(type));  // h5py's booleans
  const H5T_class_t kind = H5Tget_class(type);
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) return std::nullopt;

  SampleType samples;
  samples.bytes = std::bit_ceil(std::min<size_t>(H5Tget_size(type), 8));
  if (kind == H5T_FLOAT) {
    samples.kind = SampleType::floating;
    samples.bytes = std::max<uint8_t>(samples.bytes, 4);
  } else if (H5Tget_sign(type) == H5T_SGN_2) {
    samples.kind = SampleType::signed_integer;
  }
  samples.big_endian = samples.bytes > 1 && H5Tget_order(type) == H5T_ORDER_BE;
  return StoredType{samples, !has_usual_layout(type, samples), H5Tget_size(type)};
}

Converter::Converter(const Node& dataset) {
  const Lock lock;
  from_ = Handle(H5Dget_type(dataset.id()), "its type cannot be read");
}

void Converter::convert(SampleType to, size_t count, uint8_t* samples) const {
  const Lock lock;
  if (H5Tconvert(from_, memory_type(to), count, samples, nullptr, H5P_DEFAULT) < 0) {
    throw FrameError(FrameStatus::damaged, "its numbers cannot be converted: " + last_error());
  }
}

bool has_filter(int id) {
  const Lock lock;
  return H5Zfilter_avail(id) > 0;
}

void yield_to_other_filters(bool yields) { yields_to_other_filters = yields; }

void lend_filters() {
  const Lock lock;
  static bool lent = false;
  if (std::exchange(lent, true)) return;
  lend<filter_id::bitshuffle>("bitshuffle");
  lend<filter_id::lz4>("LZ4");
  lend<filter_id::lzf>("LZF");
  lend<filter_id::zstd>("Zstandard");
  if (can_undo({filter_id::blosc, {}})) lend<filter_id::blosc>("Blosc");
}

PooledBuffer read_samples(const Node& dataset, SampleType type, int64_t index, size_t axes) {
  const Lock lock;
  const std::vector<int64_t> sizes = dataset.dimensions();
  const auto position = unravel(index, std::span(sizes).first(sizes.size() - axes));
  std::vector<hsize_t> start(position.begin(), position.end()), count(position.size(), 1);
  start.resize(sizes.size());
  count.insert(count.end(), sizes.end() - std::ptrdiff_t(axes), sizes.end());
  size_t bytes = type.bytes;
  for (const hsize_t size : count) bytes *= size;

  constexpr std::string_view failure = "libhdf5 cannot read it";
  const Handle in_file(H5Dget_space(dataset.id()), failure);
  const Handle in_memory(H5Screate_simple(std::ssize(count), count.data(), nullptr), failure);
  check(H5Sselect_hyperslab(in_file, H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr),
        failure);
  PooledBuffer samples(bytes);
  std::memset(samples.data(), 0, samples.size());  // for datasets that have no fill value
  check(H5Dread(dataset.id(), memory_type(type), in_memory, in_file, H5P_DEFAULT, samples.data()),
        failure);
  return samples;
}

}  // namespace ringsum::hdf5

#include "source/hdf5/sample_type.hpp"

#include <bit>
#include <cstring>

#include "hdf5/handle.hpp"

namespace ringsum::hdf5 {
namespace {

using Kind = SampleType::Kind;

template <class Sample, class Convert>
void convert_each(PooledBuffer& samples, const Convert& convert) {
  uint8_t* const bytes = samples.data();
  for (size_t at = 0, end = samples.size(); at < end; at += sizeof(Sample)) {
    Sample sample;
    std::memcpy(&sample, bytes + at, sizeof sample);
    sample = convert(sample);
    std::memcpy(bytes + at, &sample, sizeof sample);
  }
}

void swap_bytes(size_t width, PooledBuffer& samples) {
  if (width == 2) convert_each<uint16_t>(samples, [](uint16_t v) { return __builtin_bswap16(v); });
  if (width == 4) convert_each<uint32_t>(samples, [](uint32_t v) { return __builtin_bswap32(v); });
  if (width == 8) convert_each<uint64_t>(samples, [](uint64_t v) { return __builtin_bswap64(v); });
}

bool has_usual_layout(hid_t type, const SampleType& sample) {
  const Handle usual(H5Tcopy(sample.memory_type()));
  if (sample.big_endian) H5Tset_order(usual, H5T_ORDER_BE);
  if (sample.bytes == 1) return H5Tget_size(type) == 1 && H5Tget_precision(type) == 8;
  return H5Tequal(type, usual) > 0;
}

}  // namespace

std::string SampleType::name() const {
  const char* stem = kind == Kind::real ? "float" : kind == Kind::signed_integer ? "int" : "uint";
  return (big_endian ? "big-endian " : "") + (stem + std::to_string(8 * bytes));
}

PixelType SampleType::pixel_type() const {
  if (kind == Kind::real || bytes == 8) return PixelType::float32;
  const bool is_signed = kind == Kind::signed_integer;
  if (bytes == 1) return is_signed ? PixelType::int8 : PixelType::uint8;
  if (bytes == 2) return is_signed ? PixelType::int16 : PixelType::uint16;
  return is_signed ? PixelType::int32 : PixelType::uint32;
}

hid_t SampleType::memory_type() const {
  if (kind == Kind::real) return bytes == 4 ? H5T_IEEE_F32LE : H5T_IEEE_F64LE;
  const hid_t integers[2][4] = {{H5T_STD_U8LE, H5T_STD_U16LE, H5T_STD_U32LE, H5T_STD_U64LE},
                                {H5T_STD_I8LE, H5T_STD_I16LE, H5T_STD_I32LE, H5T_STD_I64LE}};
  return integers[kind == Kind::signed_integer][std::countr_zero(bytes)];
}

std::optional<SampleType> sample_type_of(hid_t dataset) {
  const Lock lock;
  Handle type(H5Dget_type(dataset));
  if (H5Tget_class(type) == H5T_ENUM) type = Handle(H5Tget_super(type));  // h5py's booleans
  const H5T_class_t kind = H5Tget_class(type);
  if (kind != H5T_INTEGER && kind != H5T_FLOAT) return std::nullopt;

  SampleType sample;
  sample.bytes = std::bit_ceil(std::min<size_t>(H5Tget_size(type), 8));
  if (kind == H5T_FLOAT) {
    sample.kind = Kind::real;
    sample.bytes = std::max<size_t>(sample.bytes, 4);
  } else if (H5Tget_sign(type) == H5T_SGN_2) {
    sample.kind = Kind::signed_integer;
  }
  sample.big_endian = sample.bytes > 1 && H5Tget_order(type) == H5T_ORDER_BE;
  sample.converted = !has_usual_layout(type, sample);
  return sample;
}

EncodedFrame frame_of_samples(const SampleType& type, PooledBuffer samples,
                              const ValidityRules& validity) {
  if (type.big_endian) swap_bytes(type.bytes, samples);
  if (type.bytes < 8) {
    return {Encoding::raw, {.type = type.pixel_type()}, to_frame_bytes(std::move(samples))};
  }
  const auto judge = [&]<class Sample>(Sample) {
    return judged_frame(to_valid_floats<Sample>(samples.data(), samples.size() / sizeof(Sample),
                                                validity.format, validity.rules));
  };
  if (type.kind == Kind::real) return judge(double{});
  return type.kind == Kind::signed_integer ? judge(int64_t{}) : judge(uint64_t{});
}

}  // namespace ringsum::hdf5

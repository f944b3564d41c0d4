// What ringsum._foreign needs for other libraries' arrays: DLPack's capsules, and CUDA.
#include <nanobind/ndarray.h>

#include <bit>

#include "engine/cuda/card_memory.hpp"
#include "engine/engine.hpp"
#include "python/binding.hpp"

namespace ringsum::python {
namespace {

// DLPack's DLManagedTensorVersioned. The older DLManagedTensor starts with its tensor.
struct VersionedTensor {
  uint32_t major, minor;
  void* context;
  void (*deleter)(VersionedTensor*);
  uint64_t flags;
  nb::dlpack::dltensor tensor;
};

nb::tuple tuple_of(const int64_t* values, int32_t count, uint64_t factor) {
  nb::list list;
  // Modulo 2^64, since CuPy divides a negative stride as if it had no sign.
  for (int32_t at = 0; at < count; ++at) list.append(int64_t(uint64_t(values[at]) * factor));
  return nb::tuple(list);
}

// (address, device type, (type code, bits, lanes), shape, strides in bytes or None, flags or None).
// The capsule is left unconsumed, so it frees the tensor when it is itself freed.
nb::tuple read_capsule(nb::handle capsule) {
  const nb::dlpack::dltensor* tensor = nullptr;
  nb::object flags = nb::none();
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") != 0) {
    const auto* managed =
        static_cast<VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
    if (managed->major != 1) throw nb::buffer_error("it is of a later DLPack than 1.x");
    tensor = &managed->tensor;
    flags = nb::cast(managed->flags);
  } else if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    tensor = static_cast<nb::dlpack::dltensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
  } else {
    throw nb::buffer_error("its __dlpack__ gave no unused DLPack capsule");
  }
  const nb::dlpack::dtype type = tensor->dtype;
  nb::object strides = nb::none();
  if (tensor->strides != nullptr) strides = tuple_of(tensor->strides, tensor->ndim, type.bits / 8);
  return nb::make_tuple(std::bit_cast<uintptr_t>(tensor->data) + tensor->byte_offset,
                        tensor->device.device_type,
                        nb::make_tuple(int(type.code), int(type.bits), int(type.lanes)),
                        tuple_of(tensor->shape, tensor->ndim, 1), strides, flags);
}

template <class Work>
auto through_cuda(const Work& work) try {
  const nb::gil_scoped_release released;
  return work();
} catch (const DeviceError& error) {
  throw InputError(std::string("an array on a GPU cannot be used: ") + error.what());
}

// (card or None, whether it is pinned)
nb::tuple locate_address(uintptr_t address) {
  const gpu::Whereabouts found =
      through_cuda([&] { return gpu::locate(std::bit_cast<void*>(address)); });
  return nb::make_tuple(found.card ? nb::cast(*found.card) : nb::none(), found.is_pinned);
}

void wait_for_stream_number(int card, uintptr_t stream) {
  through_cuda([&] { gpu::wait_for_stream({card, std::bit_cast<void*>(stream)}); });
}

// (address, what keeps it)
nb::tuple allocate_bytes(int card, size_t bytes) {
  const auto memory = through_cuda([&] { return gpu::allocate_on_card(card, bytes); });
  return nb::make_tuple(std::bit_cast<uintptr_t>(memory.get()), keeper(memory));
}

void copy_image(int card, uintptr_t from, uintptr_t to, int64_t width, int64_t rows,
                int64_t columns, int64_t row_stride, int64_t column_stride) {
  const gpu::CardPixels pixels = {
      card, std::bit_cast<std::byte*>(from), {rows, columns}, {row_stride, column_stride}, width};
  through_cuda([&] { gpu::copy_pixels(pixels, std::bit_cast<void*>(to)); });
}

}  // namespace

void bind_foreign(nb::module_& module) {
  module.attr("has_cuda") = gpu::is_built_with_cuda();
  module.def("read_capsule", read_capsule, nb::arg().none());
  module.def("locate", locate_address);
  module.def("wait_for_stream", wait_for_stream_number);
  module.def("wait_for_all_streams",
             [](int card) { through_cuda([&] { gpu::wait_for_all_streams(card); }); });
  module.def("allocate_on_card", allocate_bytes);
  module.def("copy_image", copy_image);
}

}  // namespace ringsum::python

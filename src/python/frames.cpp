// Python's arrays and chunks as the library's Frames.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <bit>

#include "python/binding.hpp"
#include "source/card_frame.hpp"

namespace ringsum::python {
namespace {

using Bytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;
using StackBytes = nb::ndarray<const uint8_t, nb::ndim<2>>;  // a row for each frame
// For each frame on a card: its address, its sample type and its two strides.
using Layouts = nb::ndarray<const int64_t, nb::shape<-1, 4>, nb::c_contig>;

// `sample_type` is a place in ringsum._frames.CARD_TYPES.
Frame typed_frame(std::span<const uint8_t> bytes, int sample_type) {
  constexpr int last_pixel_type = int(PixelType::float32);
  Frame frame{std::as_bytes(bytes), static_cast<PixelType>(std::min(sample_type, last_pixel_type))};
  frame.wide = static_cast<WideType>(std::max(sample_type - last_pixel_type, 0));
  return frame;
}

// From (bytes, type, codec) and perhaps a mask, or None for a missing frame. The caller keeps the
// bytes alive.
Frame frame_from(nb::handle given) {
  if (given.is_none()) return {};
  const auto bytes = nb::cast<Bytes>(given[0], false);
  Frame frame = typed_frame({bytes.data(), bytes.size()}, nb::cast<int>(given[1]));
  frame.codec = static_cast<Codec>(nb::cast<int>(given[2]));
  if (nb::len(given) > 3) {
    const auto mask = nb::cast<Bytes>(given[3], false);
    frame.mask = {mask.data(), mask.size()};
  }
  return frame;
}

Frame frame_on_card(const int64_t* layout, Shape shape) {
  if (layout[0] == 0) return {};
  Frame frame = typed_frame({}, int(layout[1]));
  frame.bytes = {std::bit_cast<const std::byte*>(layout[0]),
                 size_t(shape.pixels()) * sample_type_of(frame).bytes};
  frame.strides = {layout[2], layout[3]};
  return frame;
}

Frame fetch_frame(nb::handle fetch, int64_t index) {
  const nb::gil_scoped_acquire gil;
  nb::object given = fetch(index);
  if (nb::isinstance<nb::str>(given)) throw FrameError(FrameStatus::damaged, from_str(given));
  Frame frame = frame_from(given);
  frame.owner = std::shared_ptr<PyObject>(given.release().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire gil_again;
    Py_DECREF(object);
  });
  return frame;
}

}  // namespace

// Only the last form needs the GIL during the run.
Frames frames_from(nb::handle given) {
  const nb::object shape = given.attr("shape");
  const nb::object content = given.attr("content");
  Frames frames{{nb::cast<int64_t>(shape[0]), nb::cast<int64_t>(shape[1])},
                nb::cast<int64_t>(given.attr("length")),
                {}};
  frames.described_by = from_str(given.attr("described_by"));
  if (const nb::object card = given.attr("card"); !card.is_none()) {
    frames.card = Card{nb::cast<int>(card)};
    frames.get = [layouts = nb::cast<Layouts>(content, false).data(), own = frames.shape](
                     int64_t index) { return frame_on_card(layouts + 4 * index, own); };
  } else if (nb::isinstance<nb::tuple>(content)) {
    const auto stack = nb::cast<StackBytes>(content[0], false);
    const int type = nb::cast<int>(content[1]);
    frames.get = [first = stack.data(), stride = stack.stride(0), size = stack.shape(1),
                  type](int64_t index) {
      return typed_frame({first + index * stride, size}, type);
    };
  } else if (nb::isinstance<nb::list>(content)) {
    std::vector<Frame> all;
    for (const nb::handle frame : content) all.push_back(frame_from(frame));
    frames.get = [all = std::move(all)](int64_t index) { return all[index]; };
  } else {
    frames.get = [fetch = nb::handle(content)](int64_t index) { return fetch_frame(fetch, index); };
  }
  return frames;
}

}  // namespace ringsum::python

// A caller's frame that lies on a CUDA card.
#pragma once

#include <memory>

#include "codec/samples.hpp"
#include "ringsum/frames.hpp"

namespace ringsum {

// Of a frame of Codec::none.
SampleType sample_type_of(const Frame& frame);

// Frame::bytes, or with strides all from the frame's lowest address to its highest.
std::span<const std::byte> bytes_spanned(const Frame& frame, Shape shape);

// Waits for the work that is queued on its stream. Throws InputError, which names `what`.
void wait_for_card(Card card, const char* what);

// Its stored bytes. They are fetched only if they are read, and then whole. Throws FrameError.
std::shared_ptr<const FrameBytes> bytes_on_card(const Frame& frame, Shape shape);

// As frame_of_samples, for a frame of a WideType, but an engine on that card can have it converted
// there. Throws FrameError.
EncodedFrame wide_frame_on_card(const Frame& frame, Shape shape, const Conversion& conversion);

}  // namespace ringsum

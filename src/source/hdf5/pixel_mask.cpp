#include "source/hdf5/pixel_mask.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "hdf5/samples.hpp"

namespace ringsum::hdf5 {
namespace {

template <class Word>
void mark_pixels(const PooledBuffer& samples, const MaskBits& bits, Mask& mask) {
  const auto masked = static_cast<Word>(bits.masked), overload = static_cast<Word>(bits.overload);
  const uint8_t* in = samples.data();
  uint8_t* out = mask.values.data();
  for (size_t i = 0, end = mask.values.size(); i < end; ++i) {
    Word word;
    std::memcpy(&word, in + i * sizeof word, sizeof word);
    out[i] = (word & masked) != 0     ? MaskSet::masked
             : (word & overload) != 0 ? MaskSet::overload
                                      : 0;
  }
}

class StoredMasks final : public MaskSet {
 public:
  StoredMasks(const Node& dataset, size_t axes, Shape shape, MaskBits bits,
              std::shared_ptr<Caches> caches)
      : file_(dataset.file()),
        path_(dataset.path()),
        sizes_(dataset.dimensions()),
        type_(layout_of(dataset).type),
        axes_(axes),
        shape_(shape),
        bits_(bits),
        caches_(std::move(caches)) {
    file_.expect_same_file();
    if (const std::string refusal = store_of(dataset, layout_of(dataset)).refusal;
        !refusal.empty()) {
      throw InputError(refusal);
    }
    // In a mask of reals, any bit but the sign makes a value non-zero.
    if (type_.kind == SampleType::floating) {
      bits_.masked = ~(uint64_t{1} << (8 * type_.bytes - 1));
      bits_.overload = 0;
    }
  }

  Mask read(int64_t index) const override try {
    const auto open = [&] { return Node::root(file_.path()) / path_; };
    const Node dataset = index == 0 ? open() : *caches_->datasets.get({this, 0}, 1, 0, open);
    file_.expect_same_file();
    if (!dataset.found()) dataset.fault().raise();
    const std::vector<int64_t> sizes = dataset.dimensions();
    if (sizes.size() != sizes_.size() ||
        !std::ranges::equal(std::span(sizes).last(axes_), std::span(sizes_).last(axes_))) {
      throw Error("it changed shape during the run");
    }
    const PooledBuffer samples = read_samples(dataset, type_, index, axes_);
    Mask mask{shape_, std::vector<uint8_t>(shape_.pixels())};
    if (type_.bytes == 1) mark_pixels<uint8_t>(samples, bits_, mask);
    if (type_.bytes == 2) mark_pixels<uint16_t>(samples, bits_, mask);
    if (type_.bytes == 4) mark_pixels<uint32_t>(samples, bits_, mask);
    if (type_.bytes == 8) mark_pixels<uint64_t>(samples, bits_, mask);
    if (bits_.may_be_inverted && std::ranges::count(mask.values, 0) < shape_.pixels() / 10) {
      throw Error(
          "it leaves under a tenth of the pixels, as a mask of the good ones would "
          "(--trust mask takes it as it is)");
    }
    return mask;
  } catch (const std::runtime_error& error) {
    throw InputError(
        fmt::format("the pixel mask {}::{} cannot be used: {}; --no-file-mask leaves it out",
                    file_.path().string(), path_, error.what()));
  }

 private:
  InputFile file_;
  std::string path_;
  std::vector<int64_t> sizes_;
  SampleType type_;
  size_t axes_;
  Shape shape_;
  MaskBits bits_;
  std::shared_ptr<Caches> caches_;
};

}  // namespace

std::shared_ptr<const MaskSet> stored_masks(const Node& dataset, size_t axes, Shape shape,
                                            MaskBits bits, std::shared_ptr<Caches> caches) {
  return std::make_shared<StoredMasks>(dataset, axes, shape, bits, std::move(caches));
}

}  // namespace ringsum::hdf5

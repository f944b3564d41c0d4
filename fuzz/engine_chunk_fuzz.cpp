// Whole chunks through every CPU kernel and the reference engine. The first byte picks the type.
#include <cmath>
#include <cstdlib>

#include "codec/memory_bytes.hpp"
#include "engine/devices.hpp"
#include "weights/build_plan.hpp"

using namespace ringsum;

namespace {

constexpr int64_t bins = 4;

std::shared_ptr<const Plan> small_plan() {
  Recipe recipe;
  recipe.frame = {47, 51};
  recipe.geometry.detector.pixel1 = recipe.geometry.detector.pixel2 = 1e-4;
  recipe.binning.unit = find_unit("r_mm");
  recipe.binning.radial_bins = bins;
  recipe.binning.split = Split::none;
  return build_plan(recipe, 1);
}

struct Subject {
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Worker> worker = engine->make_worker();
};

// The reference comes first.
std::vector<Subject> open_subjects() {
  const auto plan = small_plan();
  std::vector<Subject> subjects;
  for (const CpuKernel& kernel : cpu_kernels()) {
    if (!kernel.runs_here) continue;
    subjects.insert(subjects.begin(), Subject{open_cpu_engine(plan, kernel.name, 1)});
  }
  return subjects;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const std::vector<Subject> subjects = open_subjects();
  if (size == 0) return 0;
  const PixelType unsigned_types[] = {PixelType::uint8, PixelType::uint16, PixelType::uint32};
  const auto open = [&](int64_t) {
    return EncodedFrame{Encoding::bitshuffle_lz4,
                        {unsigned_types[data[0] % 3]},
                        std::make_shared<MemoryBytes>(std::span(data + 1, size - 1))};
  };
  const double exposure = 1;
  FrameOutcome wanted_outcome;
  float wanted[bins];
  subjects[0].worker->integrate({open, {&exposure, 1}, {&wanted_outcome, 1}, wanted, {}});
  for (const Subject& subject : std::span(subjects).subspan(1)) {
    FrameOutcome outcome;
    float found[bins];
    subject.worker->integrate({open, {&exposure, 1}, {&outcome, 1}, found, {}});
    // The kernels are stricter than liblz4, which lets some malformed blocks pass.
    if (outcome.status != FrameStatus::integrated) continue;
    if (wanted_outcome.status != FrameStatus::integrated) std::abort();
    if (outcome.invalid_pixels != wanted_outcome.invalid_pixels) std::abort();
    for (int64_t bin = 0; bin < bins; ++bin) {
      if (std::isnan(found[bin]) != std::isnan(wanted[bin])) std::abort();
      if (std::abs(found[bin] - wanted[bin]) > 2e-6F * wanted[bin]) std::abort();
    }
  }
  return 0;
}

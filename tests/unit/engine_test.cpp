// The conformance suite: every kernel and GPU here is held to the reference engine.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>

#include "conformance.hpp"
#include "engine/bin_result.hpp"

namespace ringsum::conformance {
namespace {

bool same_bits(const std::vector<float>& a, const std::vector<float>& b) {
  const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
  return std::ranges::equal(a, b, {}, bits, bits);
}

// The frames with each value replaced by its size plus twice the dark. Their pattern is the
// scale of the rounding error in a sum whose terms may cancel.
std::vector<EncodedFrame> magnitudes(const Plan& plan, std::vector<EncodedFrame> frames) {
  for (EncodedFrame& frame : frames) {
    if (!frame.bytes) continue;
    const int width = pixel_bytes(frame.format.type);
    std::vector<uint8_t> bytes(frame.bytes->data(), frame.bytes->data() + frame.bytes->size());
    if (frame.encoding == Encoding::bitshuffle_lz4) {
      bytes.resize(plan.pixels() * width);
      decode_bitshuffle_lz4({frame.bytes->data(), frame.bytes->size()}, width, bytes);
    }
    const PixelRules rules = plan.pixel_rules;
    std::vector<uint8_t> sizes(plan.pixels() * sizeof(float));
    visit_pixel_type(frame.format.type, [&]<class T>(T value) {
      for (int64_t pixel = 0; pixel < plan.pixels(); ++pixel) {
        std::memcpy(&value, &bytes[pixel * width], width);
        const bool is_valid = judge_pixel(value, frame.format, rules) == PixelState::valid;
        const double dark = plan.pixel_constants(pixel).dark;
        const float size = is_valid ? float(std::abs(double(value)) + 2 * dark) : NAN;
        std::memcpy(&sizes[pixel * sizeof size], &size, sizeof size);
      }
    });
    frame = frame_of(std::move(sizes), Encoding::raw, {.type = PixelType::float32, .judged = true});
  }
  return frames;
}

std::vector<float> rounding_scale(const SharedPlan& plan, const std::vector<EncodedFrame>& frames,
                                  const Request& request) {
  // The others' sums are float64 throughout.
  const cpu::Passes passes = cpu::passes_for(*plan, request.kind());
  if (passes != cpu::Passes::one || plan->has_pedestal) return {};
  return reference(plan, magnitudes(*plan, frames), request).intensity;
}

// A single pass takes the invalid pixels' w^2 from the bin's, which leaves mostly rounding error if
// only a sliver of the bin is valid. These are the places of such values.
std::vector<size_t> slivers(const Plan& plan, const std::vector<EncodedFrame>& frames,
                            const Request& request) {
  if (cpu::passes_for(plan, request.kind()) != cpu::Passes::one) return {};
  std::vector<double> valid(request.rows(std::ssize(frames)) * plan.bins());
  const Batch rows{{}, {}, {}, {}, {}, request.row_ends};
  int64_t number = 0;
  for (const EncodedFrame& frame : magnitudes(plan, frames)) {
    double* const row = &valid[rows.row_of(number++) * plan.bins()];
    for (int64_t pixel = 0; frame.bytes && pixel < plan.pixels(); ++pixel) {
      if (std::isnan(reinterpret_cast<const float*>(frame.bytes->data())[pixel])) continue;
      for (const Weight weight : plan.weights(pixel)) row[weight.bin] += std::abs(weight.value);
    }
  }
  std::vector<size_t> places;
  for (size_t at = 0; at < valid.size(); ++at) {
    const double whole = plan.magnitudes[at % plan.bins()].norm;
    if (valid[at] > 0 && valid[at] < 1e-3 * whole) places.push_back(at);
  }
  return places;
}

void expect_close(const std::vector<float>& found, const std::vector<float>& wanted,
                  const std::vector<float>& scale, double of_scale) {
  ASSERT_EQ(found.size(), wanted.size());
  for (size_t index = 0; index < found.size(); ++index) {
    if (std::isnan(wanted[index])) {
      ASSERT_TRUE(std::isnan(found[index])) << "value " << index;
    } else {
      const double size = scale.empty() || std::isnan(scale[index]) ? 0 : std::abs(scale[index]);
      ASSERT_NEAR(found[index], wanted[index],
                  5e-7 * std::abs(wanted[index]) + of_scale * size + 1e-12)
          << "value " << index;
    }
  }
}

void expect_same_overloads(FrameOutcome found, const FrameOutcome& wanted) {
  ASSERT_EQ(found.overloads, wanted.overloads);
  if (wanted.overloads < fewest_harmful_overloads || wanted.overloads > most_listed_overloads)
    return;
  std::ranges::sort(found.overloaded);
  ASSERT_EQ(found.overloaded, wanted.overloaded);
}

struct Case {
  SharedPlan plan;
  std::vector<EncodedFrame> frames;
  Results wanted;
  Request request{};
  std::vector<float> scale{};
  std::vector<size_t> slivers{};
};

// Two in three come from a geometry. --gtest_random_seed=N gives other cases.
const std::vector<Case>& random_cases() {
  static const std::vector<Case> cases = [] {
    std::vector<Case> made;
    for (uint64_t seed = 0; seed < 210; ++seed) {
      Random random(seed + 210 * uint64_t(GTEST_FLAG_GET(random_seed)));
      const SharedPlan plan =
          seed % 3 == 2 ? random_csr_plan(random) : build_plan(random_recipe(random), 2);
      const int64_t count = random.pick({1, 2, 5, 16, 21});
      const auto frames = random_frames(random, plan->pixels(), count);
      Request request;
      if (random.chance(0.2)) request.row_ends = random_row_ends(random, count);
      if (random.chance(0.08)) {
        request.variances.resize(request.rows(count) * plan->pixels());
        for (float& variance : request.variances) {
          variance = random.chance(0.02) ? random.pick({NAN, -1.0F}) : float(random.real(1, 900));
        }
      }
      made.push_back({plan, frames, reference(plan, frames, request), request,
                      rounding_scale(plan, frames, request), slivers(*plan, frames, request)});
    }
    return made;
  }();
  return cases;
}

void expect_as_wanted(Results found, const Case& one) {
  for (size_t frame = 0; frame < one.frames.size(); ++frame) {
    ASSERT_EQ(found.outcomes[frame].status, one.wanted.outcomes[frame].status);
    ASSERT_EQ(found.outcomes[frame].invalid_pixels, one.wanted.outcomes[frame].invalid_pixels);
    expect_same_overloads(found.outcomes[frame], one.wanted.outcomes[frame]);
  }
  expect_close(found.intensity, one.wanted.intensity, one.scale, 5e-7);
  for (const size_t at : one.slivers) {
    if (!found.errors.empty()) found.errors[at] = one.wanted.errors[at];
  }
  expect_close(found.errors, one.wanted.errors, one.wanted.intensity, 1e-12);
}

class Conformance : public testing::TestWithParam<Subject> {
 protected:
  static Results run(const SharedPlan& plan, const std::vector<EncodedFrame>& frames,
                     int64_t batch_rows = 200, const Request& request = {}) {
    return integrate(*GetParam().open(plan), *plan, frames, batch_rows, request);
  }
};

TEST_P(Conformance, AgreesWithTheReferenceOnRandomPlansAndFrames) {
  int seed = 0;
  for (const Case& one : random_cases()) {
    SCOPED_TRACE("seed " + std::to_string(seed++));
    expect_as_wanted(run(one.plan, one.frames, 200, one.request), one);
  }
}

// One worker goes from sums to plain rows, and then to the case's own kind of batch.
TEST_P(Conformance, GivesSumsThatDivideIntoTheRows) {
  int seed = 0;
  for (const Case& one : std::span(random_cases()).first(60)) {
    SCOPED_TRACE("seed " + std::to_string(seed++));
    const Plan& plan = *one.plan;
    const auto engine = GetParam().open(one.plan);
    const auto worker = engine->make_worker();
    Request request = one.request;
    request.wants_sums = true;
    Results found = integrate(*worker, plan, one.frames, 200, request);
    const std::vector<BinSums> wanted = reference(one.plan, one.frames, request).sums;
    for (size_t at = 0; at < wanted.size(); ++at) {
      const int64_t bin = int64_t(at) % plan.bins();
      const Reduction& reduction =
          *std::ranges::upper_bound(plan.reductions, bin, {}, &Reduction::end_bin);
      const BinResult result = divide_sums(found.sums[at], reduction.statistics.empty);
      found.intensity.push_back(result.intensity);
      if (plan.has_errors()) found.errors.push_back(reduction.has_errors() ? result.error : NAN);
      if (std::isnan(wanted[at].count)) continue;
      const double rounding = wanted[at].count == 0 ? 0 : 1e-9;
      for (const auto sum :
           {&BinSums::norm, &BinSums::norm_squares, &BinSums::count, &BinSums::least_variance}) {
        ASSERT_NEAR(found.sums[at].*sum, wanted[at].*sum,
                    2e-7 * std::abs(wanted[at].*sum) + rounding)
            << "value " << at;
      }
    }
    expect_as_wanted(found, one);
    if (one.request.kind() == BatchKind{}) continue;
    integrate(*worker, plan, one.frames, 200);
    expect_as_wanted(integrate(*worker, plan, one.frames, 200, one.request), one);
  }
}

TEST_P(Conformance, GivesTheSumsThatAreWorkedOutByHand) {
  // Bin 0 has pixels 0 and 1; bin 1 has 1, 2 and the invalid 3; bin 2 has 3; bin 3 has the dark 4.
  const std::vector<int32_t> indptr{0, 2, 5, 6, 7}, indices{0, 1, 1, 2, 3, 3, 4};
  const std::vector<float> data{1, 0.5, 0.5, 2, 1, 1, 0.5};
  PixelTerms terms{Buffer<float>(5)};
  std::ranges::copy(std::array{1.0F, 2.0F, 4.0F, 8.0F, 1.0F}, terms.norm.begin());
  const SharedPlan plan = make_plan(from_csr({indptr, indices, data}, {1, 5}), std::move(terms),
                                    {reduction_of(4, {ErrorModel::poisson})}, 1);
  const EncodedFrame frame = frame_of({10, 20, 3, 255, 0}, Encoding::raw, {PixelType::uint8});
  const Results found = run(plan, {frame}, 1, {.wants_sums = true});
  // The exposure is a half.
  const std::vector<std::array<double, 6>> wanted{{20, 15, 1, 0.5, 1.5, 0.625},
                                                  {16, 17, 4.5, 16.25, 2.5, 2.125},
                                                  {0, 0, 0, 0, 0, 0},
                                                  {0, 0, 0.25, 0.0625, 0.5, 0.25}};
  for (size_t bin = 0; bin < wanted.size(); ++bin) {
    EXPECT_EQ((std::bit_cast<std::array<double, 6>>(found.sums[bin])), wanted[bin]) << bin;
  }
}

TEST_P(Conformance, GivesTheSameBitsHoweverFramesFallIntoBatches) {
  if (!GetParam().is_cpu) GTEST_SKIP() << "a GPU adds in an order that varies";
  int seed = 0;
  for (const Case& one : std::span(random_cases()).first(80)) {
    SCOPED_TRACE("seed " + std::to_string(seed++));
    const Results together = run(one.plan, one.frames, 200, one.request);
    for (const int64_t batch_rows : {1, 7}) {
      const Results apart = run(one.plan, one.frames, batch_rows, one.request);
      ASSERT_TRUE(same_bits(apart.intensity, together.intensity));
      ASSERT_TRUE(same_bits(apart.errors, together.errors));
    }
  }
}

TEST_P(Conformance, PreparesOnlyTheWeightsThatBatchesNeed) {
  Recipe recipe = plain_recipe({40, 50}, 9);
  recipe.statistics.errors = ErrorModel::poisson;
  const auto engine = GetParam().open(build_plan(recipe, 1));
  const auto bytes = [&] { return engine->host_bytes() + engine->card_bytes(); };
  EXPECT_EQ(bytes(), 0);
  engine->prepare({});
  const int64_t for_plain_rows = bytes();
  EXPECT_GT(for_plain_rows, 2000 * 6);
  engine->prepare({});
  EXPECT_EQ(bytes(), for_plain_rows);
  engine->prepare({.has_variances = true});
  EXPECT_GT(bytes(), for_plain_rows + 2000 * 12);
}

// Engines read in pieces and fill buffers of a few MB, which small frames never outgrow.
TEST_P(Conformance, AgreesOnChunksOfManyPiecesAndGrowingSize) {
  static const Case one = [] {
    Random random(0);
    const SharedPlan plan = build_plan(plain_recipe({701, 1003}, 50), 2);
    std::vector<EncodedFrame> frames;
    for (const auto& [bits, lit, block] : std::vector<std::tuple<int, double, size_t>>{
             {1, 0.0, 0}, {3, 0.02, 0}, {9, 1.0, 0}, {30, 1.0, 8}, {30, 1.0, 0}}) {
      const auto pixels = random_pixels<uint32_t>(random, plan->pixels(), bits, lit, true);
      frames.insert(
          frames.end(), bits == 30 ? 4 : 1,
          frame_of(encode_bitshuffle_lz4(pixels, 4, block), Encoding::bitshuffle_lz4, {}));
    }
    return Case{plan, frames, reference(plan, frames)};
  }();
  expect_close(run(one.plan, one.frames).intensity, one.wanted.intensity, {}, 0);
}

TEST_P(Conformance, LeavesEveryBinEmptyInARangeWithNoPixels) {
  for (const ErrorModel errors : {ErrorModel::poisson, ErrorModel::azimuthal}) {
    Recipe recipe = plain_recipe({20, 30}, 5);
    recipe.like_pyfai = true;  // otherwise it is refused
    recipe.binning.radial_range = Range{500, 600};
    recipe.statistics.errors = errors;
    recipe.statistics.empty = -7;
    Random random(0);
    const Results found = run(build_plan(recipe, 1), random_frames(random, 600, 3));
    EXPECT_EQ(found.intensity, std::vector<float>(15, -7));
  }
}

// A detector of one row, far from the beam, with a bin for each pixel.
SharedPlan pixel_by_pixel_plan(int64_t pixels) {
  Recipe recipe = plain_recipe({1, pixels}, pixels);
  recipe.geometry.poni1 = 0.5e-4;
  recipe.geometry.poni2 = recipe.geometry.rot1 = 0;
  recipe.binning.unit = find_unit("r_m");
  recipe.binning.split = Split::none;
  recipe.binning.radial_range = Range{0, 1e-4 * pixels};
  recipe.corrections.solid_angle = false;
  return build_plan(recipe, 1);
}

TEST_P(Conformance, DecodesEveryValueExactly) {
  constexpr int64_t pixels = 65536 + 4099;
  const SharedPlan plan = pixel_by_pixel_plan(pixels);
  for (int type = 0; type < 7; ++type) {
    SCOPED_TRACE(name(PixelType(type)));
    Random random(type);
    visit_pixel_type(PixelType(type), [&]<class T>(T value) {
      // All 8- and 16-bit values; of 32 bits, random ones of every length.
      std::vector<uint8_t> bytes(pixels * sizeof(T));
      std::vector<float> wanted;
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        const auto bits = uint32_t(sizeof(T) < 4 ? pixel : random.bits() >> (32 + pixel / 64 % 32));
        std::memcpy(&value, &bits, sizeof(T));
        std::memcpy(&bytes[pixel * sizeof(T)], &bits, sizeof(T));
        const bool flag = std::is_unsigned_v<T> && value == std::numeric_limits<T>::max();
        // The first frame's exposure is a half.
        wanted.push_back(flag || !std::isfinite(float(value)) ? NAN : 2 * float(value));
      }
      const PixelFormat format{PixelType(type)};
      for (const EncodedFrame& frame :
           {frame_of(bytes, Encoding::raw, format),
            frame_of(encode_bitshuffle_lz4(bytes, sizeof(T)), Encoding::bitshuffle_lz4, format)}) {
        for (const size_t copies : {1, 3}) {
          const Results found = run(plan, std::vector(copies, frame));
          for (int64_t pixel = 0; pixel < pixels; ++pixel) {
            const float got = found.intensity[pixel];
            ASSERT_TRUE(std::isnan(wanted[pixel]) ? std::isnan(got) : got == wanted[pixel])
                << "pixel " << pixel << " is " << got << ", not " << wanted[pixel];
          }
        }
      }
    });
  }
}

std::vector<uint8_t> damage(Random& random, std::vector<uint8_t> chunk) {
  const int64_t at = random.between(0, random.chance(0.2) ? 20 : std::ssize(chunk) - 1);
  const int64_t end = std::min<int64_t>(std::ssize(chunk), at + random.between(1, 40));
  switch (random.between(0, 4)) {
    case 0:
      chunk.resize(at);
      break;
    case 1:
      std::fill(&chunk[at], chunk.data() + end, random.pick<uint8_t>({0, 255}));
      break;
    case 2:
      std::generate(&chunk[at], chunk.data() + end, [&] { return uint8_t(random.bits()); });
      break;
    default:
      chunk[at] ^= 1 << random.between(0, 7);
  }
  return chunk;
}

// Every other frame is damaged.
TEST_P(Conformance, FlagsTenThousandDamagedChunksAndSparesTheirNeighbours) {
  int64_t flagged = 0;
  for (uint64_t seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    Recipe recipe = plain_recipe({random.between(30, 70), random.between(90, 150)}, 8);
    recipe.binning.split = Split::none;
    if (seed % 5 == 0) recipe.statistics.errors = ErrorModel::azimuthal;
    const SharedPlan plan = build_plan(recipe, 1);
    const PixelFormat format{random.pick({PixelType::uint8, PixelType::uint16, PixelType::uint32})};
    const int width = pixel_bytes(format.type);
    std::vector<uint8_t> pixels = visit_pixel_type(format.type, [&](auto zero) {
      return random_pixels<decltype(zero)>(random, plan->pixels(), 5, random.pick({0.02, 0.3}),
                                           false);
    });
    const auto chunk = encode_bitshuffle_lz4(pixels, width, random.pick({0, 0, 0, 512, 16384}));

    std::vector<EncodedFrame> frames(400, frame_of(chunk, Encoding::bitshuffle_lz4, format));
    const Results clean = run(plan, frames);
    std::vector<bool> rejected(frames.size());
    for (size_t index = 1; index < frames.size(); index += 2) {
      const std::vector<uint8_t> damaged = damage(random, chunk);
      try {
        decode_bitshuffle_lz4(damaged, width, pixels);
      } catch (const FrameError&) {
        rejected[index] = true;
      }
      frames[index] = frame_of(damaged, Encoding::bitshuffle_lz4, format);
    }

    const Results found = run(plan, frames);
    for (size_t index = 0; index < frames.size(); ++index) {
      const FrameOutcome& outcome = found.outcomes[index];
      const auto row = std::span(found.intensity).subspan(index * 8, 8);
      if (index % 2 == 0) {
        ASSERT_EQ(outcome.status, FrameStatus::integrated);
        ASSERT_EQ(std::memcmp(row.data(), &clean.intensity[index * 8], row.size_bytes()), 0);
      } else if (rejected[index] || outcome.status != FrameStatus::integrated) {
        ASSERT_EQ(outcome.status, FrameStatus::damaged);
        ASSERT_FALSE(outcome.cause.empty());
        ASSERT_TRUE(std::ranges::all_of(row, [](float value) { return std::isnan(value); }));
        ++flagged;
      }
    }
  }
  EXPECT_GT(flagged, 5000);
}

INSTANTIATE_TEST_SUITE_P(Engines, Conformance, testing::ValuesIn(subjects()),
                         [](const auto& instance) { return instance.param.name; });

// Otherwise the GPU algorithm could go untested, with every test passing.
TEST(Opencl, FindsPoclWhereItIsInstalled) {
  if (!std::filesystem::exists("/etc/OpenCL/vendors/pocl.icd") || std::getenv("OCL_ICD_VENDORS")) {
    GTEST_SKIP() << "PoCL is not installed, or is hidden";
  }
  const GpuList found = find_gpus(GpuApi::opencl);
  EXPECT_TRUE(std::ranges::any_of(found.gpus, &Gpu::is_processor)) << found.why_none;
}

TEST(Plan, DoesNotDependOnTheNumberOfThreads) {
  Random random(1);
  Recipe recipe = plain_recipe({500, 613}, 300);
  recipe.corrections.dark = random_image(random, recipe.frame, -1, 2);
  const SharedPlan one = build_plan(recipe, 1);
  const SharedPlan five = build_plan(recipe, 5);
  EXPECT_EQ(one->reductions[0].axes[0].edges, five->reductions[0].axes[0].edges);
  // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits must be the same
  EXPECT_EQ(std::memcmp(one->constants.data(), five->constants.data(), 300 * sizeof(BinConstants)),
            0);
}

}  // namespace
}  // namespace ringsum::conformance

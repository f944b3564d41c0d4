#include "plan/plan.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>
#include <utility>

#include "ringsum/error.hpp"

namespace ringsum {
namespace {

using Entries = std::map<std::pair<int64_t, int64_t>, float>;  // by bin and pixel

struct Matrix {
  std::vector<int32_t> indptr, indices;
  std::vector<float> data;

  CsrView view() const { return {indptr, indices, data}; }
};

// Two bands, the second one short.
constexpr Shape two_bands{257, 256};

Entries random_entries(int64_t bins, unsigned seed) {
  std::mt19937 random(seed);
  Entries entries{{{0, 0}, 1}, {{0, 65535}, 2}, {{bins - 1, 65536}, 3}, {{bins - 1, 65791}, -4}};
  for (int count = 0; count < 3000; ++count) {
    const int64_t bin = random() % bins, pixel = random() % two_bands.pixels();
    entries[{bin, pixel}] = float(1 + random() % 16) / 16;
  }
  return entries;
}

Matrix matrix_of(const Entries& entries, int64_t bins) {
  Matrix matrix{std::vector<int32_t>(bins + 1), {}, {}};
  for (const auto& [place, weight] : entries) {
    for (int64_t later = place.first + 1; later <= bins; ++later) ++matrix.indptr[later];
    matrix.indices.push_back(int32_t(place.second));
    matrix.data.push_back(weight);
  }
  return matrix;
}

Entries entries_of(const Weights& weights) {
  Entries entries;
  for (int64_t pixel = 0; pixel < weights.pixels(); ++pixel) {
    for (const Weight weight : weights.weights(pixel)) entries[{weight.bin, pixel}] += weight.value;
  }
  return entries;
}

Reduction pattern(int64_t bins) { return {"", {Axis{.centres = std::vector<double>(bins)}}}; }

PixelTerms terms_with_norms(const std::vector<float>& norms) {
  PixelTerms terms{Buffer<float>(norms.size())};
  std::ranges::copy(norms, terms.norm.begin());
  return terms;
}

TEST(FromCsr, KeepsEveryEntry) {
  const Entries entries = random_entries(7, 1);
  const Weights weights = from_csr(matrix_of(entries, 7).view(), two_bands);
  EXPECT_EQ(weights.bins(), 7);
  EXPECT_EQ(entries_of(weights), entries);
}

TEST(FromCsr, LeavesOutZerosAndMaskedPixels) {
  const Matrix matrix{{0, 3, 3, 4}, {3, 0, 1, 1}, {0.5, 0, 1, 2}};
  const std::vector<uint8_t> mask{0, 1, 0, 0};
  EXPECT_EQ(entries_of(from_csr(matrix.view(), {2, 2}, mask)), (Entries{{{0, 3}, 0.5}}));
  EXPECT_EQ(from_csr(Matrix{{0, 0}, {}, {}}.view(), {2, 2}).weight_count(), 0);
}

TEST(FromCsr, RefusesAMatrixThatIsNotWhole) {
  const Matrix good{{0, 1, 2}, {0, 3}, {1, 1}};
  EXPECT_NO_THROW(from_csr(good.view(), {2, 2}));
  const Matrix faulty[] = {
      {{}, {}, {}},
      {{0}, {}, {}},
      {{0, 1, 2}, {0, 4}, {1, 1}},
      {{0, 1, 2}, {-1, 3}, {1, 1}},
      {{0, 1, 3}, {0, 3}, {1, 1}},
      {{0, 1, 1}, {0, 3}, {1, 1}},
      {{0, 9, 2}, {0, 3}, {1, 1}},
      {{0, -1, 2}, {0, 3}, {1, 1}},
      {{1, 1, 2}, {0, 3}, {1, 1}},
      {{0, 1, 2}, {0}, {1, 1}},
      {{0, 1, 2}, {0, 3}, {1, NAN}},
      {{0, 1, 2}, {0, 3}, {INFINITY, 1}},
  };
  for (const Matrix& matrix : faulty) EXPECT_THROW(from_csr(matrix.view(), {2, 2}), InputError);
  for (const Shape frame : {Shape{0, 4}, Shape{-2, -2}, Shape{1LL << 40, 1LL << 40}}) {
    EXPECT_THROW(from_csr(good.view(), frame), InputError);
  }
  EXPECT_THROW(from_csr(good.view(), {2, 2}, std::vector<uint8_t>(3)), InputError);
}

TEST(Concatenate, PutsEachPartsBinsAfterTheLast) {
  std::vector<Weights> parts;
  Entries all;
  int64_t first_bin = 0;
  for (const int64_t bins : {5, 1, 9}) {
    const Entries entries = random_entries(bins, bins);
    parts.push_back(from_csr(matrix_of(entries, bins).view(), two_bands));
    for (const auto& [at, weight] : entries) all[{first_bin + at.first, at.second}] = weight;
    first_bin += bins;
  }
  const Weights joined = concatenate(parts, 2);
  EXPECT_EQ(joined.bins(), 15);
  EXPECT_EQ(entries_of(joined), all);
  parts.push_back(from_csr(Matrix{{0, 0}, {}, {}}.view(), {256, 257}));
  EXPECT_THROW(concatenate(parts, 2), InputError);
}

TEST(MakePlan, SumsWhatNoFrameChangesAndSurvivesCopying) {
  PixelTerms terms = terms_with_norms({2, 4, 0, 1});
  terms.dark = Image<float>{{2, 2}, {1, 3, 5, NAN}};
  std::vector<uint8_t> mask(4);
  mask_unusable(terms, mask);
  EXPECT_EQ(mask, (std::vector<uint8_t>{0, 0, 1, 1}));
  const Matrix matrix{{0, 3, 4, 6}, {0, 1, 2, 3, 0, 1}, {1, 0.5, 1, 1, -1, 0.25}};
  const auto plan = copy_plan(*make_plan(from_csr(matrix.view(), {2, 2}, mask), std::move(terms),
                                         {pattern(2), pattern(1)}, 1));
  EXPECT_EQ(plan->reductions[1].first_bin, 2);
  EXPECT_EQ(plan->active[0], 0b11U);
  EXPECT_EQ(plan->weight_count(), 4);
  EXPECT_EQ(plan->pixel_constants(1).dark, 3);
  EXPECT_EQ(plan->constants[0].norm, 4);
  EXPECT_EQ(plan->constants[0].dark, 2.5);
  EXPECT_EQ(plan->constants[0].variance, 1.25);
  EXPECT_EQ(plan->constants[1].weights, 0);
  EXPECT_EQ(plan->constants[2].norm, -1);
  EXPECT_EQ(plan->magnitudes[2].norm, 3);
}

TEST(MakePlan, RefusesPartsThatDoNotFit) {
  const Weights weights = from_csr(Matrix{{0, 1, 2}, {0, 1}, {1, 1}}.view(), {1, 2});
  EXPECT_NO_THROW(make_plan(weights, terms_with_norms({1, 1}), {pattern(2)}, 1));
  EXPECT_THROW(make_plan(weights, terms_with_norms({1, 1}), {pattern(3)}, 1), InputError);
  EXPECT_THROW(make_plan(weights, terms_with_norms({1}), {pattern(2)}, 1), InputError);
  Reduction with_variance = pattern(2);
  with_variance.statistics.errors = ErrorModel::variance;
  EXPECT_THROW(make_plan(weights, terms_with_norms({1, 1}), {with_variance}, 1), InputError);
}

}  // namespace
}  // namespace ringsum

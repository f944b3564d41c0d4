// The float64 sums of one tile from which a mean and the spread about it follow.
//
// Both forms add a run's terms in turn, and every product of two floats is exact, so a frame gets
// the same bits from either.
#pragma once

#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/folding.hpp"
#include "engine/cpu/kernels/integrate.hpp"
#include "engine/cpu/kernels/reorder.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

RINGSUM_INLINE double add_product(double sum, double a, double b) {
#ifdef __AVX2__
  return __builtin_fma(a, b, sum);
#else
  return a * b + sum;
#endif
}

template <class V>
struct SpreadSums {
  V signal{}, squares{}, cross{};

  template <bool with_dark>
  RINGSUM_INLINE void add(V raw, V weight, V norm, V less_dark) {
    const V term = with_dark ? add_product(less_dark, raw, weight) : raw * weight;
    signal += term;
    squares = add_product(squares, term, term);
    cross = add_product(cross, term, norm);
  }

  RINGSUM_INLINE void add_to(double* sums, size_t spacing) const {
    store(sums, load<V>(sums) + signal);
    store(sums + spacing, load<V>(sums + spacing) + squares);
    store(sums + 2 * spacing, load<V>(sums + 2 * spacing) + cross);
  }
};

// They are worked out four at a time and then broadcast by loads, which cost no arithmetic.
template <bool with_dark>
struct QuadFactors {
  RINGSUM_INLINE QuadFactors(const Quad& quad, const SpreadTile& tile) {
    const auto of_pixels = [&](const float* values) {
      const auto at = [&](int place) {
        return load<float>(reinterpret_cast<const uint8_t*>(values) + quad.offset[place]);
      };
      return Vector<float, 16>{at(0), at(1), at(2), at(3)};
    };
#ifdef __AVX2__
    const auto widened = [](Vector<float, 16> four) { return _mm256_cvtps_pd(four); };
    const auto weights = widened(load<Vector<float, 16>>(quad.weight));
    store(weight, weights);
    store(norm, weights * widened(of_pixels(tile.norm)));
    if constexpr (with_dark) store(less_dark, -weights * widened(of_pixels(tile.dark)));
    asm("" : "+m"(*this));
#else
    for (int place = 0; place < 4; ++place) {
      const double own = quad.weight[place];
      weight[place] = own;
      norm[place] = own * of_pixels(tile.norm)[place];
      if constexpr (with_dark) less_dark[place] = -own * of_pixels(tile.dark)[place];
    }
#endif
  }

  template <class V>
  RINGSUM_INLINE void add(SpreadSums<V>& sums, int place, V raw) const {
    sums.template add<with_dark>(raw, filled<V>(weight[place]), filled<V>(norm[place]),
                                 with_dark ? filled<V>(less_dark[place]) : V{});
  }

  alignas(32) double weight[4], norm[4], less_dark[4];
};

// Calls add(run's sums, quad, factors) for each quad, and then end(run's sums, bin).
template <bool with_dark, class Sums, class Add, class End>
RINGSUM_INLINE void for_each_quad(TileWeights weights, SpreadTile tile, Add add, End end) {
  const Quad* quad = weights.quads;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count; ++run) {
    Sums sums;
    const Quad* const next = quad + run->quads;
    do {
      __builtin_prefetch(quad + 128);
      // The next tile's, at a rate that covers it even if no pixel is split.
      const size_t ahead = tile_pixels + 4 * (quad - weights.quads) % tile_pixels;
      __builtin_prefetch(tile.norm + ahead, 0, 2);
      if constexpr (with_dark) __builtin_prefetch(tile.dark + ahead, 0, 2);
      add(sums, *quad, QuadFactors<with_dark>(*quad, tile));
    } while (++quad != next);
    end(sums, size_t{run->bin});
  }
}

// Wide counts are rounded to float32 first, as everywhere.
template <Reading reading>
RINGSUM_INLINE Widened read_doubles(const Records& records, size_t at) {
  if constexpr (reading == Reading::half) {
    [[maybe_unused]] const uint16_t* const from = records.low + at;
#if defined(__AVX512F__)
    const auto read = [](const uint16_t* eight) {
      return _mm512_cvtepi64_pd(_mm512_maskz_cvtepu16_epi64(0xff, load<__m128i>(eight)));
    };
    return {read(from), read(from + 8)};
#elif defined(__AVX2__)
    const auto read = [](const uint16_t* four) {
      return _mm256_cvtepi32_pd(_mm_cvtepu16_epi32(_mm_cvtsi64_si128(load<int64_t>(four))));
    };
    return {read(from), read(from + 4)};
#endif
  }
  return widen(read_floats<reading>(records.low, records.high, at));
}

template <Reading reading, bool with_dark>
void sum_spreads_as(TileWeights weights, Records records, SpreadTile tile) {
  constexpr size_t parts = lanes / doubles_per_vector;
  struct Sums {
    SpreadSums<Doubles> part[parts];
  };
  const auto add = [=](Sums & sums, const Quad& quad, const QuadFactors<with_dark>& factors)
      __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int place = 0; place < 4; ++place) {
      const size_t record = size_t{quad.offset[place]} * (lanes / 4);
#pragma GCC unroll 4
      for (size_t part = 0; part < parts; part += 2) {
        const size_t at = record + part * doubles_per_vector;
        const Widened raw = read_doubles<reading>(records, at);
        factors.add(sums.part[part], place, raw.lower);
        factors.add(sums.part[part + 1], place, raw.upper);
      }
    }
  };
  const auto end = [=](const Sums& sums, size_t bin) __attribute__((always_inline)) {
#pragma GCC unroll 8
    for (size_t part = 0; part < parts; ++part) {
      sums.part[part].add_to(tile.sums + 3 * lanes * bin + part * doubles_per_vector, lanes);
    }
  };
  for_each_quad<with_dark, Sums>(weights, tile, add, end);
}

inline void sum_spreads(const TileWeights& weights, const Records& records, SpreadTile tile) {
  const auto sum = [&]<Reading reading>() {
    (tile.dark != nullptr ? sum_spreads_as<reading, true>
                          : sum_spreads_as<reading, false>)(weights, records, tile);
  };
  if (records.bits <= 16) return sum.template operator()<Reading::half>();
  if (records.type == PixelType::uint32) return sum.template operator()<Reading::unsigned_wide>();
  sum.template operator()<Reading::signed_wide>();
}

template <bool with_dark>
void sum_spreads_alone_as(TileWeights weights, const float* values, SpreadTile tile) {
  const auto add = [=](SpreadSums<double>& sums, const Quad& quad,
                       const QuadFactors<with_dark>& factors) {
#pragma GCC unroll 4
    for (int place = 0; place < 4; ++place) {
      factors.add(sums, place, double{values[quad.offset[place] / 4]});
    }
  };
  const auto end = [=](const SpreadSums<double>& sums, size_t bin) {
    sums.add_to(tile.sums + 3 * bin, 1);
  };
  for_each_quad<with_dark, SpreadSums<double>>(weights, tile, add, end);
}

inline void sum_spreads_alone(const TileWeights& weights, const float* values, SpreadTile tile) {
  (tile.dark != nullptr ? sum_spreads_alone_as<true> : sum_spreads_alone_as<false>)(weights, values,
                                                                                    tile);
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET

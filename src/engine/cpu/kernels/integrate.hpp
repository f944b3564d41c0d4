// The weighted sums over one tile.
//
// Both forms keep one float32 sum for each place in a quad, and add the four in the same order, so
// that a frame's result does not depend on how many frames came with it.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/reorder.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

using FourFloats = Vector<float, 16>;

template <class V>
RINGSUM_INLINE V multiply_add(V a, V b, V sum) {
#ifdef __AVX2__
  if constexpr (sizeof(V) == 16) {
    return _mm_fmadd_ps(a, b, sum);
  } else if constexpr (sizeof(V) == 32) {
    return _mm256_fmadd_ps(a, b, sum);
  } else {
    return _mm512_fmadd_ps(a, b, sum);
  }
#else
  return a * b + sum;
#endif
}

// A negative float is a negative integer too (-1 is 0xbf800000), so an integer maximum does it.
// Compilers avoid the one for floats, which treats NaN differently.
template <class V>
RINGSUM_INLINE V at_least_zero(V values) {
  const auto bits = Vector<int32_t, sizeof(V)>(values);
  return V(bits > 0 ? bits : 0);
}

// `counts` is the excess where no value is negative and there is no floor, with fewer steps.
enum class Moment { raw, excess, counts };

// The term stays on the scale of `value`. No weight is small enough for it to underflow.
template <Moment moment, Reading reading = Reading::floating, class V>
RINGSUM_INLINE V add_term(V weight, V value, float floor, V sum) {
  if constexpr (moment == Moment::raw) return multiply_add(weight, value, sum);
  if constexpr (moment == Moment::counts) return multiply_add(weight * weight, value, sum);
  const V excess = value - floor / reading_scale<reading>;
  return multiply_add(weight * weight, at_least_zero(excess), sum);
}

struct Widened {
  Doubles lower, upper;
};

RINGSUM_INLINE Widened widen(Floats values) {
#if defined(__AVX512F__)
  const Doubles lower = _mm512_maskz_cvtps_pd(0xff, _mm512_extractf32x8_ps(values, 0));
  const Doubles upper = _mm512_maskz_cvtps_pd(0xff, _mm512_extractf32x8_ps(values, 1));
#elif defined(__AVX2__)
  const Doubles lower = _mm256_cvtps_pd(_mm256_castps256_ps128(values));
  const Doubles upper = _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1));
#else
  const auto all = __builtin_convertvector(values, Vector<double, 2 * width>);
  const Doubles lower = load<Doubles>(&all);
  const Doubles upper = load<Doubles>(reinterpret_cast<const uint8_t*>(&all) + width);
#endif
  return {lower, upper};
}

RINGSUM_INLINE void add_to(double* sums, Widened values) {
  store(sums, load<Doubles>(sums) + values.lower);
  store(sums + doubles_per_vector, load<Doubles>(sums + doubles_per_vector) + values.upper);
}

// A run's four sums for `vectors` vectors of lanes.
template <Moment moment, Reading reading, size_t vectors>
struct Partials {
  float floor;
  Floats four[vectors][4] = {};

  RINGSUM_INLINE void add(size_t part, int place, Floats weight, Floats value) {
    four[part][place] = add_term<moment, reading>(weight, value, floor, four[part][place]);
  }

  RINGSUM_INLINE void flush(double* sums) const {
#pragma GCC unroll 2
    for (size_t part = 0; part < vectors; ++part) {
      const Floats sum = (four[part][0] + four[part][2]) + (four[part][1] + four[part][3]);
      add_to(sums + part * floats_per_vector, widen(sum * reading_scale<reading>));
    }
  }
};

template <Reading reading, bool with_raw, bool with_excess, Moment second = Moment::excess>
void integrate_lanes_as(TileWeights weights, Records records, Accumulators sums) {
  constexpr size_t vectors = width == 64 ? 1 : 2;
  const Quad* next = weights.quads;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count; ++run) {
    const Quad* const begin = next;
    next += run->quads;
    for (size_t lane = 0; lane < lanes; lane += vectors * floats_per_vector) {
      Partials<Moment::raw, reading, vectors> raw{sums.floor};
      Partials<second, reading, vectors> excess{sums.floor};
      const Quad* quad = begin;
      do {
        __builtin_prefetch(quad + 128);
#pragma GCC unroll 4
        for (int place = 0; place < 4; ++place) {
          const Floats weight = quad->weight[place] - Floats{};
          const size_t record = size_t{quad->offset[place]} * (lanes / 4) + lane;
#pragma GCC unroll 2
          for (size_t part = 0; part < vectors; ++part) {
            const Floats value =
                read_floats<reading>(records.low, records.high, record + part * floats_per_vector);
            if constexpr (with_raw) raw.add(part, place, weight, value);
            if constexpr (with_excess) excess.add(part, place, weight, value);
          }
        }
      } while (++quad != next);
      const size_t at = size_t{run->bin} * lanes + lane;
      if constexpr (with_raw) raw.flush(sums.raw + at);
      if constexpr (with_excess) excess.flush(sums.excess + at);
    }
  }
}

// A product of two floats is exact in float64, so here the two forms need only the same order.
template <Reading reading>
void integrate_lanes_in_float64(TileWeights weights, Records records, double* __restrict sums) {
  constexpr size_t parts = lanes / floats_per_vector;
  const Quad* quad = weights.quads;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count; ++run) {
    Widened partial[parts] = {};
    for (const Quad* end = quad + run->quads; quad != end; ++quad) {
      for (int place = 0; place < 4; ++place) {
        const double weight = double{quad->weight[place]} * reading_scale<reading>;
        const size_t record = size_t{quad->offset[place]} * (lanes / 4);
        for (size_t part = 0; part < parts; ++part) {
          const Widened value = widen(
              read_floats<reading>(records.low, records.high, record + part * floats_per_vector));
          partial[part].lower += weight * value.lower;
          partial[part].upper += weight * value.upper;
        }
      }
    }
    for (size_t part = 0; part < parts; ++part) {
      add_to(sums + size_t{run->bin} * lanes + part * floats_per_vector, partial[part]);
    }
  }
}

inline void integrate_lanes(TileWeights weights, Records records, Accumulators sums) {
  with_reading(reading_of(records.type, records.bits), [&]<Reading reading>() {
    if (sums.excess != nullptr && !sums.in_float64) {
      if constexpr (reading == Reading::small_half || reading == Reading::half) {
        if (sums.floor == 0) {
          return integrate_lanes_as<reading, true, true, Moment::counts>(weights, records, sums);
        }
      }
      return integrate_lanes_as<reading, true, true>(weights, records, sums);
    }
    if (sums.in_float64) {
      integrate_lanes_in_float64<reading>(weights, records, sums.raw);
    } else {
      integrate_lanes_as<reading, true, false>(weights, records, sums);
    }
    if (sums.excess != nullptr) integrate_lanes_as<reading, false, true>(weights, records, sums);
  });
}

template <bool with_raw, bool with_excess>
void integrate_single_as(TileWeights weights, const float* values, Accumulators sums) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(values);
  const Run* const end_run = weights.runs + weights.run_count;
  const Quad* quad = weights.quads;
  for (const Run* run = weights.runs; run != end_run; ++run) {
    // The sums of a cake outgrow the cache.
    if (end_run - run > 16) __builtin_prefetch(sums.raw + run[16].bin, 1);
    FourFloats raw{}, excess{};
    for (const Quad* end = quad + run->quads; quad != end; ++quad) {
      __builtin_prefetch(quad + 256);
      const auto pixel = [&](int place) { return load<float>(bytes + quad->offset[place]); };
      const FourFloats weight = load<FourFloats>(quad->weight);
      const FourFloats value{pixel(0), pixel(1), pixel(2), pixel(3)};
      if constexpr (with_raw) raw = add_term<Moment::raw>(weight, value, sums.floor, raw);
      if constexpr (with_excess) {
        excess = add_term<Moment::excess>(weight, value, sums.floor, excess);
      }
    }
    if constexpr (with_raw) sums.raw[run->bin] += (raw[0] + raw[2]) + (raw[1] + raw[3]);
    if constexpr (with_excess)
      sums.excess[run->bin] += (excess[0] + excess[2]) + (excess[1] + excess[3]);
  }
}

inline void integrate_single_in_float64(TileWeights weights, const float* values, double* sums) {
  const Quad* quad = weights.quads;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count; ++run) {
    double partial = 0;
    for (const Quad* end = quad + run->quads; quad != end; ++quad) {
      for (int place = 0; place < 4; ++place) {
        partial += double(quad->weight[place]) * values[quad->offset[place] / 4];
      }
    }
    sums[run->bin] += partial;
  }
}

inline void integrate_single(TileWeights weights, const float* values, Accumulators sums) {
  if (sums.in_float64) {
    integrate_single_in_float64(weights, values, sums.raw);
    if (sums.excess != nullptr) integrate_single_as<false, true>(weights, values, sums);
  } else if (sums.excess != nullptr) {
    integrate_single_as<true, true>(weights, values, sums);
  } else {
    integrate_single_as<true, false>(weights, values, sums);
  }
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET

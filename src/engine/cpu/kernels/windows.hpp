// Sums over the pixels of one tile that lie within their bin's window.
//
// A run is added in float32, which suffices as its terms are deviations from a centre near the
// mean. Lanes and lone frames go through the same arithmetic, so they get the same bits.
#pragma once

#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/integrate.hpp"
#include "engine/cpu/kernels/reorder.hpp"
#include "engine/cpu/kernels/vectors.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {
namespace {

// Negative, by its sign bit, outside the window: reach n - |d|, in one step once d's sign is set.
template <class V>
RINGSUM_INLINE V margin(V deviation, V norm, V reach) {
  return multiply_add(reach, norm, V(Vector<int32_t, sizeof(V)>(deviation) | INT32_MIN));
}

RINGSUM_INLINE Floats broadcast(const float* from) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  return _mm256_broadcast_ss(from);  // or g++ goes through an integer register
#else
  return *from - Floats{};
#endif
}

inline constexpr QuadTerms no_darks{};

// One run's sums, for a vector of lanes.
template <class V, bool with_extras>
struct WindowSums {
  V sums[with_extras ? window_sums : window_variance] = {};

  // `deviation` is s - centre n. For a pixel outside, it is 0 and `counted` has no bit.
  RINGSUM_INLINE void add(V weight, V norm, V raw, V deviation, Vector<int32_t, sizeof(V)> counted,
                          float least_variance) {
    const V term = weight * deviation;
    sums[window_deviations] += term;
    sums[window_squares] = multiply_add(term, term, sums[window_squares]);
    sums[window_cross] = multiply_add(weight * norm, term, sums[window_cross]);
    add_extras(weight, raw, counted, least_variance);
  }

  RINGSUM_INLINE void add_extras(V weight, V raw, Vector<int32_t, sizeof(V)> counted,
                                 float least_variance) {
    if constexpr (with_extras) {
      using Mask = decltype(counted);
      const V least = least_variance - V{};
      sums[window_variance] = multiply_add(
          weight * weight, V(Mask(raw > least ? raw : least) & counted), sums[window_variance]);
      // Floats from 2^23 on have no fraction, so adding that rounds one away: 2.25 comes back as 2.
      const V size = V(Mask(raw) & INT32_MAX);
      const Mask has_fraction = (size < 0x1p23F) & ((size + 0x1p23F) - 0x1p23F != size) & counted;
      sums[window_fractions] += V(has_fraction & Mask(1 - V{}));
    }
  }
};

template <Reading reading, bool with_extras>
void sum_windows_as(TileWeights weights, Records records, const uint16_t* invalid,
                    const WindowPass& pass) {
  constexpr size_t parts = lanes / floats_per_vector;
  constexpr float scale = reading_scale<reading>;
  Integers lane_bits{};
  for (size_t lane = 0; lane < floats_per_vector; ++lane) lane_bits[lane] = 1 << lane;
  const float least_variance = pass.least_variance;
  // Calls in the inner loop would push its sums out of their registers, so they wait for its end.
  struct Outside {
    uint32_t place, lanes;  // counted from the tile's first quad
  } outside[4 * Run::max_quads];

  const size_t dark_step = pass.darks != nullptr ? 1 : 0;
  const QuadTerms* const all_darks = pass.darks != nullptr ? pass.darks : &no_darks;
  size_t first = 0;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count;
       first += run->quads, ++run) {
    if (pass.is_wanted[run->bin] == 0) continue;
    const float* const window = pass.windows + size_t{run->bin} * 2 * lanes;
    double* const totals = pass.sums + size_t{run->bin} * window_sums * lanes;
    Floats less_centre[parts];
#pragma GCC unroll 4
    for (size_t part = 0; part < parts; ++part) {
      less_centre[part] = -load<Floats>(window + part * floats_per_vector);
    }
    WindowSums<Floats, with_extras> sums[parts];
    Outside* listed = outside;
    const Quad* quad = weights.quads + first;
    const Quad* const end = quad + run->quads;
    const QuadTerms* norms = pass.norms + first;
    for (const QuadTerms* darks = all_darks + first * dark_step; quad != end;
         ++quad, ++norms, darks += dark_step) {
      __builtin_prefetch(quad + 128);
      __builtin_prefetch(norms + 128);
#pragma GCC unroll 4
      for (int place = 0; place < 4; ++place) {
        const size_t offset = quad->offset[place];
        const Floats norm = broadcast(norms->at + place), dark = broadcast(darks->at + place);
        Floats raw[parts], deviation[parts];
        Integers counted[parts], margins[parts], any_margin{};
#pragma GCC unroll 4
        for (size_t part = 0; part < parts; ++part) {
          const size_t lane = part * floats_per_vector;
          raw[part] = read_floats<reading>(records.low, records.high, offset * (lanes / 4) + lane);
          deviation[part] = multiply_add(less_centre[part], norm,
                                         multiply_add(raw[part], scale - Floats{}, -dark));
          margins[part] =
              Integers(margin(deviation[part], norm, load<Floats>(window + lanes + lane)));
          any_margin |= margins[part];
          counted[part] = ~Integers{};
        }
        if (__builtin_expect((sign_bits(any_margin) | invalid[offset / 4]) != 0, 0)) {
          unsigned left_out = invalid[offset / 4];
#pragma GCC unroll 4
          for (size_t part = 0; part < parts; ++part) {
            left_out |= sign_bits(margins[part]) << part * floats_per_vector;
            counted[part] = (lane_bits & int32_t(left_out >> part * floats_per_vector)) == 0;
            deviation[part] = Floats(Integers(deviation[part]) & counted[part]);
          }
          *listed++ = {uint32_t(4 * (norms - pass.norms) + place), left_out};
        }
        const Floats weight = broadcast(quad->weight + place);
#pragma GCC unroll 4
        for (size_t part = 0; part < parts; ++part) {
          sums[part].add(weight, norm, raw[part] * scale, deviation[part], counted[part],
                         least_variance);
        }
      }
    }

#pragma GCC unroll 4
    for (size_t part = 0; part < parts; ++part) {
#pragma GCC unroll 5
      for (size_t sum = 0; sum < (with_extras ? window_sums : window_variance); ++sum) {
        add_to(totals + sum * lanes + part * floats_per_vector, widen(sums[part].sums[sum]));
      }
    }
    for (const Outside* one = outside; one != listed; ++one) {
      const size_t index = one->place / 4, place = one->place % 4;
      const size_t pixel = weights.quads[index].offset[place] / 4;
      OutsidePixel found{run->bin, weights.quads[index].weight[place], pass.norms[index].at[place],
                         all_darks[index * dark_step].at[place], 0};
      float raw[lanes];
      for (size_t lane = 0; lane < lanes; lane += floats_per_vector) {
        store(raw + lane,
              read_floats<reading>(records.low, records.high, pixel * lanes + lane) * scale);
      }
      for (unsigned left = found.weight != 0 ? one->lanes : 0; left != 0; left &= left - 1) {
        const int lane = __builtin_ctz(left);
        found.raw = invalid[pixel] >> lane & 1 ? __builtin_nanf("") : raw[lane];
        pass.take_outside(pass.context, lane, found);
      }
    }
  }
}

inline void sum_windows_lanes(TileWeights weights, Records records, const uint16_t* invalid,
                              const WindowPass& pass) {
  with_reading(reading_of(records.type, records.bits), [&]<Reading reading>() {
    (pass.wants_extras ? sum_windows_as<reading, true>
                       : sum_windows_as<reading, false>)(weights, records, invalid, pass);
  });
}

// A quad is tested at once, but its terms are added in turn, in the first element of the sums.
template <bool with_extras>
void sum_windows_alone(TileWeights weights, const float* values, const WindowPass& pass) {
  using Mask = Vector<int32_t, 16>;
  const auto all = [](auto value) { return value - Vector<decltype(value), 16>{}; };
  const float least_variance = pass.least_variance;
  size_t first = 0;
  for (const Run* run = weights.runs; run != weights.runs + weights.run_count;
       first += run->quads, ++run) {
    if (pass.is_wanted[run->bin] == 0) continue;
    const FourFloats less_centre = all(-pass.windows[size_t{run->bin} * 2]);
    const FourFloats reach = all(pass.windows[size_t{run->bin} * 2 + 1]);
    WindowSums<FourFloats, with_extras> sums;
    FourFloats products{};  // the squares, and the cross terms beside them
    OutsidePixel outside[4 * Run::max_quads];
    size_t listed = 0;
    for (size_t index = first; index < first + run->quads; ++index) {
      const Quad& quad = weights.quads[index];
      __builtin_prefetch(&quad + 256);
      __builtin_prefetch(pass.norms + index + 256);
      const auto pixel = [&](int place) { return values[quad.offset[place] / 4]; };
      const FourFloats raw{pixel(0), pixel(1), pixel(2), pixel(3)};
      const auto norm = load<FourFloats>(pass.norms + index);
      const auto dark = load<FourFloats>(pass.darks != nullptr ? pass.darks + index : &no_darks);
      FourFloats deviation = multiply_add(less_centre, norm, raw - dark);
      const Mask counted =
          (Mask(margin(deviation, norm, reach)) >= 0) & ((Mask(raw) & INT32_MAX) < 0x7f800000);
      if (const auto halves = Vector<int64_t, 16>(counted); (halves[0] & halves[1]) != -1) {
        deviation = FourFloats(Mask(deviation) & counted);
#pragma GCC unroll 4
        for (int place = 0; place < 4; ++place) {
          outside[listed] = {run->bin, quad.weight[place], norm[place], dark[place], raw[place]};
          listed += counted[place] == 0 && quad.weight[place] != 0;
        }
      }
      const auto weight = load<FourFloats>(quad.weight);
      const FourFloats term = weight * deviation, weighted_norm = weight * norm;
      const FourFloats early = __builtin_shufflevector(term, weighted_norm, 0, 4, 1, 5);
      const FourFloats late = __builtin_shufflevector(term, weighted_norm, 2, 6, 3, 7);
      const FourFloats pairs[] = {early, __builtin_shufflevector(early, early, 2, 3, 2, 3), late,
                                  __builtin_shufflevector(late, late, 2, 3, 2, 3)};
#pragma GCC unroll 4
      for (int place = 0; place < 4; ++place) {
        const FourFloats own = __builtin_shufflevector(pairs[place], pairs[place], 0, 0, 0, 0);
        sums.sums[window_deviations] += own;
        products = multiply_add(pairs[place], own, products);
        sums.add_extras(all(weight[place]), all(raw[place]), all(counted[place]), least_variance);
      }
    }
    sums.sums[window_squares][0] = products[0];
    sums.sums[window_cross][0] = products[1];
#pragma GCC unroll 5
    for (size_t sum = 0; sum < (with_extras ? window_sums : window_variance); ++sum) {
      pass.sums[size_t{run->bin} * window_sums + sum] += sums.sums[sum][0];
    }
    for (size_t at = 0; at < listed; ++at) pass.take_outside(pass.context, 0, outside[at]);
  }
}

inline void sum_windows_single(TileWeights weights, const float* values, const WindowPass& pass) {
  (pass.wants_extras ? sum_windows_alone<true> : sum_windows_alone<false>)(weights, values, pass);
}

}  // namespace
}  // namespace ringsum::cpu::RINGSUM_TARGET

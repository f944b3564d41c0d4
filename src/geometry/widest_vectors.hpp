// Lets the compiler vectorise a piece of set-up for the processor that runs it. With contraction
// off, every width gives the same bits.
#pragma once

namespace ringsum {

#ifdef __x86_64__
template <class Loops>
[[gnu::target("avx512f,avx512vl,avx512bw,avx512dq"), gnu::flatten]] void with_avx512(Loops loops) {
  loops();
}

template <class Loops>
[[gnu::target("avx2"), gnu::flatten]] void with_avx2(Loops loops) {
  loops();
}
#endif

template <class Loops>
void with_widest_vectors(Loops loops) {
#ifdef __x86_64__
  // Every processor with these two has the other parts of AVX-512 above.
  if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return with_avx512(loops);
  }
  if (__builtin_cpu_supports("avx2")) return with_avx2(loops);
#endif
  loops();
}

}  // namespace ringsum

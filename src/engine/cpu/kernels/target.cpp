// One instruction set's kernel. The build compiles this file once for each, and names it.
#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/integrate.hpp"
#include "engine/cpu/kernels/lz4.hpp"
#include "engine/cpu/kernels/reorder.hpp"
#include "engine/cpu/kernels/split.hpp"
#include "engine/cpu/kernels/terms.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {

extern const Kernel kernel;
const Kernel kernel = {
    .name = RINGSUM_TARGET_NAME,
    .expand_lz4 = expand_lz4,
    .split_planes = split_planes,
    .split_values = split_values,
    .interleave = interleave,
    .to_floats = to_floats,
    .integrate_lanes = integrate_lanes,
    .integrate_single = integrate_single,
    .make_terms = make_terms,
    .sum_terms = sum_terms,
    .sum_spread = sum_spread,
    .reject_terms = reject_terms,
};

}  // namespace ringsum::cpu::RINGSUM_TARGET

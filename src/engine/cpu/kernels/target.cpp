// One instruction set's kernel. The build compiles this file once for each, and names it.
#include "engine/cpu/kernel.hpp"
#include "engine/cpu/kernels/add.hpp"
#include "engine/cpu/kernels/integrate.hpp"
#include "engine/cpu/kernels/lit.hpp"
#include "engine/cpu/kernels/lz4.hpp"
#include "engine/cpu/kernels/lz4_lanes.hpp"
#include "engine/cpu/kernels/planes.hpp"
#include "engine/cpu/kernels/reorder.hpp"
#include "engine/cpu/kernels/screen.hpp"
#include "engine/cpu/kernels/values.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {

extern const BinKernel bin_kernel;
extern const Kernel kernel;
const Kernel kernel = {
    .name = RINGSUM_TARGET_NAME,
    .tile_pixels = tile_pixels,
    .lane_groups = width == 64 ? 2 : 1,
    .expand_lz4 = expand_lz4,
    .expand_lz4_lanes = expand_lz4_lanes,
    .screen_planes = screen_planes,
    .planes_to_records = planes_to_records,
    .planes_to_bit_records = width == 64 ? planes_to_bit_records : nullptr,
    .planes_to_halves = planes_to_halves,
    .list_lit = list_lit,
    .values_to_halves = values_to_halves,
    .values_to_floats = values_to_floats,
    .halves_to_records = halves_to_records,
    .halves_to_floats = halves_to_floats,
    .integrate_lanes = integrate_lanes,
    .integrate_single = integrate_single,
    .sum_planes = sum_planes,
    .add_halves = add_halves,
    .bins = &bin_kernel,
};

}  // namespace ringsum::cpu::RINGSUM_TARGET

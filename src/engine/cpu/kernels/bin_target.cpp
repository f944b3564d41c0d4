// One instruction set's kernel for going bin by bin. It is compiled as target.cpp is.
#include "engine/cpu/bin_kernel.hpp"
#include "engine/cpu/kernels/bands.hpp"
#include "engine/cpu/kernels/bin_sums.hpp"
#include "engine/cpu/kernels/image.hpp"
#include "engine/cpu/kernels/spreads.hpp"

namespace ringsum::cpu::RINGSUM_TARGET {

extern const BinKernel bin_kernel;
const BinKernel bin_kernel = {
    .sum_spreads = sum_spreads,
    .sum_spreads_alone = sum_spreads_alone,
    .holds_invalid_half = holds_invalid_half,
    .write_chunks = write_chunks,
    .finish_image = finish_image,
    .gather = gather,
    .sum_constants = sum_constants,
    .prepare_block = prepare_block,
    .look_at_block = look_at_block,
    .end_look = end_look,
    .add_between = add_between,
    .are_whole = are_whole,
    .make_masses = make_masses,
    .make_block_values = make_block_values,
    .make_rough_values = make_rough_values,
    .find_band = find_band,
    .narrow = narrow,
    .guess_band = guess_band,
    .keep_ranks = keep_ranks,
};

}  // namespace ringsum::cpu::RINGSUM_TARGET

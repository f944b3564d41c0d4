// The GPU kernels, in OpenCL C 1.2. CUDA compiles the same text. A dialect comes first, and
// defines:
//
//   GLOBAL, LOCAL     where a pointer points
//   SHARED            declares a group's own memory, in a kernel
//   FUNCTION          an inlined function
//   KERNEL            a kernel
//   BIN_KERNEL        one whose groups each take a bin
//   TEAM_KERNEL       one whose groups are teams
//   FLOAT64           1 if the device has it
//   IN_FLIGHT         how many loads a thread should wait for at once
//   quick_quotient    a division that may be 2 units in the last place off
//   pair, quartet     make a uint2 and a uint4
//   sync_team, sync_team_global, sync_group, add_float64
//   team_sum, team_vote   which are barriers too
//
// and the OpenCL built-in functions that CUDA lacks.

// clang-format off
#include "engine/gpu/kernels/real.cl"
#include "engine/gpu/kernels/layout.h"
#include "engine/gpu/kernels/views.cl"
#include "engine/gpu/kernels/lz4_parse.cl"

// OpenCL 1.2 has no pointer that serves both kinds of memory.
#define TARGET LOCAL
#define SYNC_TARGET sync_team
#define IN_TARGET(name) name##_locally
#include "engine/gpu/kernels/lz4_expand.cl"
#define TARGET GLOBAL
#define SYNC_TARGET sync_team_global
#define IN_TARGET(name) name##_globally
#include "engine/gpu/kernels/lz4_expand.cl"

#include "engine/gpu/kernels/planes.cl"
#include "engine/gpu/kernels/blocks.cl"
#include "engine/gpu/kernels/accumulate.cl"
#include "engine/gpu/kernels/fused.cl"
#include "engine/gpu/kernels/sparse.cl"
#include "engine/gpu/kernels/images.cl"
#include "engine/gpu/kernels/error_rules.cl"
#include "engine/gpu/kernels/rows.cl"
#include "engine/gpu/kernels/entries.cl"
#include "engine/gpu/kernels/bin_by_bin.cl"
#include "engine/gpu/kernels/percentiles.cl"
#include "engine/gpu/kernels/compress.cl"
// clang-format on

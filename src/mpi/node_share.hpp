// Divides a node's cores and GPUs among the ranks on it. All of them must make each call.
#pragma once

#include <vector>

#include "common/notify.hpp"
#include "engine/devices.hpp"
#include "mpi/world.hpp"

namespace ringsum::mpi {

// Keeps the calling thread to this rank's cores, and returns how many threads they are worth.
int take_cores(World& world, const Notify& notify);

// This rank's part of the GPUs that it has `found`. It is lent another rank's if it would be left
// with no device at all.
std::vector<Gpu> take_gpus(World& world, const std::vector<Gpu>& found, bool has_cpu);

}  // namespace ringsum::mpi

// The way into the program.
#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <new>

#include "cli/commands.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

// malloc reserves 64 MB of addresses for each thread's arena, which would soon use up a limit.
void fit_arenas_to_address_space() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  mallopt(M_ARENA_MAX, static_cast<int>(std::clamp<rlim_t>(limit.rlim_cur >> 29, 1, 1024)));
}

}  // namespace

int run_program(int argc, const char* const* argv, Console& console, const Integrate& integrate) {
  // A limit on file size then fails a write, as a full disk does, and does not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  fit_arenas_to_address_space();
  // CUDA's streams share 8 hardware queues by default, in which one thread's kernels wait for
  // another's copies. Each further queue adds 15 ms to a card's start.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", 0);
  try {
    return run_command_line(argc, argv, console, integrate);
  } catch (const InputError& error) {
    console.error(error.what());
    return exit_refused;
  } catch (const std::bad_alloc&) {
    console.error("out of memory; raise its limit, or ask for fewer --threads or bins");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return exit_failed;
}

}  // namespace ringsum

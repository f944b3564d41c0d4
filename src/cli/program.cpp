// The way into and out of the program.
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>

#include "cli/commands.hpp"
#include "common/error.hpp"
#include "pipeline/pipeline.hpp"

namespace ringsum {

int run_program(int argc, const char* const* argv, Console& console, const Integrate& integrate) {
  // A limit on file size then fails a write, as a full disk does, and does not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return run_command_line(argc, argv, console, integrate);
  } catch (const InputError& error) {
    console.error(error.what());
    return exit_refused;
  } catch (const std::bad_alloc&) {
    console.error("out of memory");
  } catch (const std::exception& error) {
    console.error(error.what());
  }
  return exit_failed;
}

int leave(int status) {
  const bool is_starting = gpus_are_starting() || energy_counters_are_starting();
  if (!is_starting && !gpus_were_left_open()) return status;
  std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace ringsum

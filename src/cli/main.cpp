#include <csignal>
#include <new>

#include "cli/commands.hpp"
#include "common/error.hpp"

int main(int argc, char** argv) {
  using namespace ringsum;
  // A limit on file size then fails a write, as a full disk does, and does not kill the process.
  std::signal(SIGXFSZ, SIG_IGN);
  Console console;
  try {
    return run_command_line(argc, argv, console);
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

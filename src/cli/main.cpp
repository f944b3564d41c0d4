#include "cli/commands.hpp"
#include "cli/fatal_files.hpp"
#include "cli/guard.hpp"

int main(int argc, char** argv) {
  using namespace ringsum;
  Console console;
  try {
    guard_with_restarts(argv, console);
  } catch (const std::exception& error) {
    console.error(error.what());
    return exit_failed;
  }
  return leave(run_program(argc, argv, console, [](Options options, Console& own) {
    guard_until(console_observer(own).stop);
    if (output_was_begun()) {
      options.resume = true;
      options.overwrite = options.update = false;
    }
    return run_integrate(std::move(options), own);
  }));
}

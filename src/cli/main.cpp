#include "cli/commands.hpp"
#include "pipeline/pipeline.hpp"

int main(int argc, char** argv) {
  using namespace ringsum;
  Console console;
  return leave(run_program(argc, argv, console, [](const Options& options, Console& own) {
    leave_gpus_open();
    return run_integrate(options, own);
  }));
}

#include "cli/commands.hpp"

int main(int argc, char** argv) {
  using namespace ringsum;
  Console console;
  return leave(run_program(argc, argv, console, run_integrate));
}

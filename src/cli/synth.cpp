// The `synth` command: writes a synthetic stack, and prints the names of its files.
#include <fmt/format.h>

#include "cli/commands.hpp"

namespace ringsum {

int run_synth(const SynthOptions& options) {
  const SyntheticStack stack = write_synthetic_stack(options);
  for (const std::filesystem::path& file : stack.files) fmt::print("{}\n", file.string());
  fmt::print("{}\n", stack.poni.string());
  return exit_ok;
}

}  // namespace ringsum

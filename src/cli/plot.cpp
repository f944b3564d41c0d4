#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <vector>

#include "cli/commands.hpp"
#include "ringsum/error.hpp"

namespace ringsum {
namespace {

constexpr const char* plot_advice =
    "plots need ringsum's Python package: run \"pip install '.[plot]'\" in ringsum's source "
    "folder, or set RINGSUM_PYTHON to a Python that has it";

// The working folder leaves the path, so that nothing among the user's data is imported.
constexpr const char* plot_launcher = R"(import sys
sys.path = [folder for folder in sys.path if folder]
try:
    from ringsum.plot import main
except ImportError as error:
    print(f"ringsum: error: {sys.executable}: {error}; {sys.argv[1]}", file=sys.stderr)
    sys.exit(2)
sys.exit(main(sys.argv[2:]))
)";

}  // namespace

int run_plot(std::span<const char* const> arguments) {
  const char* named = std::getenv("RINGSUM_PYTHON");
  const char* python = named != nullptr && *named != '\0' ? named : "python3";
  std::vector<const char*> words = {python, "-c", plot_launcher, plot_advice};
  words.insert(words.end(), arguments.begin(), arguments.end());
  words.push_back(nullptr);
  execvp(python, const_cast<char* const*>(words.data()));
  const std::string cause = std::generic_category().message(errno);
  throw InputError(fmt::format("{} cannot be run: {}; {}", python, cause, plot_advice));
}

}  // namespace ringsum

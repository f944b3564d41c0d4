#include "mpi/launcher.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <optional>

namespace ringsum::mpi {
namespace {

std::optional<int64_t> number_in(const char* variable) {
  const char* const text = std::getenv(variable);
  if (text == nullptr) return std::nullopt;
  return std::strtoll(text, nullptr, 10);
}

std::string sign_if_above(const char* variable, int64_t most) {
  const int64_t value = number_in(variable).value_or(0);
  return value > most ? fmt::format("{}={}", variable, value) : "";
}

// srun --pty runs a shell as task 0 of a step that may have more. Later steps inherit its variable,
// but not its terminal.
bool is_typed_in_a_step() {
  if (std::getenv("SLURM_PTY_PORT") == nullptr || number_in("SLURM_PROCID") > 0) return false;
  const int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
  return terminal >= 0 && close(terminal) == 0;
}

// A batch script and salloc's shell have SLURM_NTASKS too. They have no step number, or one of the
// highest, which are reserved.
bool is_task_of_a_step() {
  constexpr int64_t first_reserved = 0xfffffff0;
  const std::optional<int64_t> step = number_in("SLURM_STEP_ID");
  return step ? *step >= 0 && *step < first_reserved
              : number_in("SLURM_STEP_NUM_TASKS").has_value();
}

}  // namespace

// The innermost launcher decides: mpirun -np 1 may itself run inside a step of many tasks.
std::string sign_of_several_tasks() {
  if (number_in("OMPI_COMM_WORLD_SIZE")) return sign_if_above("OMPI_COMM_WORLD_SIZE", 1);
  if (is_typed_in_a_step()) return "";
  for (const char* size : {"PMI_SIZE", "MV2_COMM_WORLD_SIZE"}) {
    if (number_in(size)) return sign_if_above(size, 1);
  }
  if (is_task_of_a_step()) {
    return sign_if_above(
        number_in("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS", 1);
  }
  // PMIx gives no size, so its first task cannot tell.
  return sign_if_above(number_in("PMIX_RANK") ? "PMIX_RANK" : "PMI_RANK", 0);
}

}  // namespace ringsum::mpi

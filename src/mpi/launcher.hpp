// What the launcher says of the job, apart from MPI.
#pragma once

#include <string>

namespace ringsum::mpi {

// The setting, as NAME=VALUE, that shows this process to be one of several tasks; empty if none
// does.
std::string sign_of_several_tasks();

}  // namespace ringsum::mpi

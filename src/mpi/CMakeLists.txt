if(NOT RINGSUM_MPI OR SKBUILD)
  return()
endif()

find_package(MPI QUIET COMPONENTS C)
ringsum_recommend(MPI libopenmpi-dev "ringsum-mpi is not built")
if(MPI_FOUND)
  add_executable(ringsum-mpi
    coordinator.cpp launcher.cpp main.cpp node_share.cpp own_parts.cpp pending_rows.cpp rank.cpp world.cpp)
  target_link_libraries(ringsum-mpi PRIVATE ringsum_cli MPI::MPI_C)
  target_compile_definitions(ringsum-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  add_dependencies(programs ringsum-mpi)
  install(TARGETS ringsum-mpi OPTIONAL)
endif()

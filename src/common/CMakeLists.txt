ringsum_room(common SOURCES buffer.cpp cores.cpp fork_locks.cpp parallel.cpp reference.cpp
  USES fmt::fmt Threads::Threads)
ringsum_room(hdf5 SOURCES hdf5.cpp hdf5_driver.cpp hdf5_watch.cpp input_file.cpp USES ringsum_common HDF5::HDF5)

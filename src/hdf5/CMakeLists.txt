ringsum_library(hdf5 USES ringsum_common HDF5::HDF5)

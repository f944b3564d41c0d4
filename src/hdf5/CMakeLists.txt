ringsum_library(hdf5 USES ringsum_codec HDF5::HDF5)

# All that ringsum needs, from conda-forge:
#   conda env create -f environment.yml
#   conda run -n ringsum pip install --no-build-isolation .
name: ringsum
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - numpy
  # To build.
  - pip
  - c-compiler
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - pkg-config
  - scikit-build-core>=0.11
  - nanobind>=2.4,<4
  - cli11
  - fmt
  - nlohmann_json
  - hdf5>=2
  - libhwloc
  - libxml2-devel  # which pkg-config wants for hwloc
  - lz4-c
  - opencl-headers
  - zlib
  - zstd
  # More formats.
  - blosc
  - bzip2
  - libdeflate
  - libmd
  - libtiff
  # For detector streams.
  - libcbor
  - zeromq
  # For plots.
  - matplotlib-base
  - h5py
  - hdf5plugin

#!/usr/bin/env bash
# Cross-compiles the engines' conformance suite for aarch64, and runs it under qemu. It is not part
# of CI. The arm64 libraries are unpacked in the build folder, so the system's stay as they are.
# Needs Debian, whose mirrors hold every architecture. Usage: check-aarch64.sh [GTEST_FLAG...]
set -euo pipefail
cd "$(dirname "$0")/.."
scripts/install-packages.sh aarch64

build=$PWD/build-aarch64
root=$build/sysroot
libraries=$root/usr/lib/aarch64-linux-gnu

if [[ ! -e $root/complete ]]; then
  mkdir -p "$build"/apt/{lists,archives}/partial "$root"
  touch "$build/apt/status"
  apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
    -o "Dir::State::Lists=$build/apt/lists" -o "Dir::State::status=$build/apt/status"
    -o "Dir::Cache=$build/apt" -o "Dir::Cache::archives=$build/apt/archives")
  "${apt[@]}" update
  "${apt[@]}" install --yes --download-only --no-install-recommends libhdf5-dev liblz4-dev \
    libzstd-dev zlib1g-dev libfmt-dev nlohmann-json3-dev libcli11-dev libgtest-dev libc6-dev
  for package in "$build"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
  # Absolute links would lead out of the folder.
  find "$root" -type l -lname '/*' -exec sh -c 'ln -sfn "$0$(readlink "$1")" "$1"' "$root" {} \;
  touch "$root/complete"
fi

search=$libraries:$root/lib/aarch64-linux-gnu
PKG_CONFIG_SYSROOT_DIR=$root PKG_CONFIG_LIBDIR=$libraries/pkgconfig \
  cmake -B "$build" -G Ninja -DRINGSUM_TESTS=ON -DRINGSUM_WERROR=ON -DRINGSUM_CUDA=OFF \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT="$root" \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
  -DCMAKE_FIND_ROOT_PATH_MODE_{PROGRAM=NEVER,LIBRARY=ONLY,INCLUDE=ONLY,PACKAGE=ONLY} \
  -DCMAKE_EXE_LINKER_FLAGS="-Wl,-rpath-link,$search" -DHDF5_C_COMPILER_EXECUTABLE=/bin/false \
  -DCMAKE_DISABLE_FIND_PACKAGE_{MPI,Python}=ON
programs=(engine_test engine_lanes_test)
cmake --build "$build" --target "${programs[@]}" --parallel "${JOBS:-$(nproc)}"
for program in "${programs[@]}"; do
  # The host's OpenCL drivers are of no use here.
  qemu-aarch64 -L "$root" -E "LD_LIBRARY_PATH=$search" "$build/$program" '--gtest_filter=-Opencl.*' "$@"
done

#!/usr/bin/env bash
# Names the Debian or Ubuntu packages that the given groups lack, then installs them.
# Usage: install-packages.sh build|hdf5|test|python|lint|fuzz|aarch64...
set -euo pipefail

formats=(libtiff-dev libblosc-dev libbz2-dev libdeflate-dev libmd-dev)
streams=(libzmq3-dev libcbor-dev)
required=()
optional=()
for group in "$@"; do
  case $group in
    build)
      required+=(g++ make cmake ninja-build pkgconf python3 liblz4-dev libzstd-dev zlib1g-dev
        libfmt-dev nlohmann-json3-dev libcli11-dev)
      optional+=(opencl-c-headers libhwloc-dev "${formats[@]}" "${streams[@]}")
      ;;
    hdf5) required+=(libhdf5-dev) ;;
    test)
      required+=(opencl-c-headers pocl-opencl-icd libhwloc-dev libopenmpi-dev openmpi-bin
        libgtest-dev python3-dev "${formats[@]}" "${streams[@]}")
      ;;
    python) required+=(python3 python3-venv ca-certificates) ;;
    lint) required+=(clang-format-14 clang-tidy) ;;
    fuzz) required+=(clang libclang-rt-dev) ;;
    aarch64) required+=(g++-aarch64-linux-gnu qemu-user cmake ninja-build pkgconf) ;;
    *) echo "$0: unknown group $group" >&2 && exit 2 ;;
  esac
done

if ! command -v apt-get > /dev/null; then
  echo "This system has no apt, so nothing is installed. CMake will name what it lacks." >&2
  exit 0
fi

absent() {
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed* ]] ||
      echo "$package"
  done | sort -u
}

mapfile -t missing < <(absent "${required[@]}" "${optional[@]}")
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
((EUID == 0)) || apt=(sudo "${apt[@]}")
echo "These packages are missing, and will now be installed with apt-get: ${missing[*]}"
# One unreachable repository fails the update, though the others may well serve.
"${apt[@]}" update || true
"${apt[@]}" install --yes --no-install-recommends "${missing[@]}" && exit 0

if [[ -z $(absent "${required[@]}") ]]; then
  echo "Could not install ${missing[*]}. They are optional: building without them." >&2
  exit 0
fi
echo "Could not install them. As root, run: apt-get install ${missing[*]}" >&2
echo "If they are installed some other way, run make with INSTALL=no." >&2
exit 1

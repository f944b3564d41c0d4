#!/usr/bin/env bash
# Installs the last commit into clean virtual environments, from a wheel, an sdist and a git URL in
# turn. In each, the command and the module integrate a real file, and must agree.
# Usage: check-installs.sh INPUT PONI
# That is three builds: export CMAKE_CXX_COMPILER_LAUNCHER=ccache to pay for one.
set -euo pipefail
input=$(realpath "$1") poni=$(realpath "$2")
repository=$(realpath "$(dirname "$0")/..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
# The same relative paths in every build, for ccache.
export TMPDIR=$scratch CCACHE_BASEDIR=$scratch SKBUILD_BUILD_DIR=build

"${PYTHON:-python3}" -m venv builder
builder/bin/pip install --quiet build
git clone --quiet "$repository" source
builder/bin/python -m build --outdir dist source > build.log 2>&1 || { cat build.log && exit 1; }
rm -rf builder source

cat > check.py << 'END'
import pathlib, sys
import ringsum

ours = ringsum.Integrator(sys.argv[2], errors="poisson", device="cpu").integrate_files(sys.argv[1])
commands = ringsum.read("command.h5")
assert ours.ok and (ours.intensity > 0).any()
assert ours.intensity.tobytes() == commands.intensity.tobytes()

loaded = {line.split()[-1] for line in open("/proc/self/maps") if "hdf5" in line}
assert loaded and all(pathlib.Path(path).is_relative_to(sys.prefix) for path in loaded), loaded
print(ours)
END

cat > formats.py << 'END'
import ssl, h5py, numpy, PIL.Image
import ringsum

frame = numpy.random.default_rng(0).poisson(20, (40, 50)).astype("i4")
assert h5py.version.hdf5_version_tuple >= (2,)
with h5py.File("latest.h5", "w", libver="latest") as file:
    file.create_dataset("data", data=frame[None], chunks=(1, 40, 50), compression="gzip")
PIL.Image.fromarray(frame).save("frame.tif", compression="tiff_lzw")
detector = {"detector": "Detector", "detector_config": {"pixel1": 1e-4, "pixel2": 1e-4}}
geometry = {"dist": 0.1, "poni1": 0, "poni2": 0, "wavelength": 1e-10, **detector}
integrator = ringsum.Integrator(geometry, bins=10, device="cpu")
for name in ("latest.h5", "frame.tif"):
    found = integrator.integrate_files(name).intensity[0]
    numpy.testing.assert_allclose(found, integrator.integrate(frame).intensity, rtol=1e-6)
    assert (found > 0).all()
END

check() {
  echo "== $1"
  "${PYTHON:-python3}" -m venv venv
  venv/bin/pip install --quiet --no-cache-dir "$1"
  venv/bin/ringsum integrate "$input" --poni "$poni" --errors poisson --device cpu -o command.h5
  venv/bin/python check.py "$input" "$poni"
  # Only the C and C++ runtimes and zlib, which every Linux has, may come from outside.
  if ldd venv/lib/*/site-packages/ringsum/{ringsum,_core*.so} | grep '=>' | grep -v "$scratch" |
    grep -Ev 'lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+|z)\.so'; then
    echo "These libraries are not bundled." && exit 1
  fi
  venv/bin/python -c 'import ringsum; ringsum.devices()'
  venv/bin/pip install --quiet --no-compile matplotlib h5py hdf5plugin
  venv/bin/ringsum plot command.h5 -o figure.png
  test -s figure.png
  # A file in HDF5 2.0's format, and a TIFF.
  venv/bin/python formats.py
  for first in "" "import hdf5plugin, h5py"; do
    venv/bin/python -c "$first
exec(open('check.py').read())
import hdf5plugin, h5py
assert h5py.File('command.h5')['entry/data/I'][()].tobytes() == ours.intensity.tobytes()
" "$input" "$poni" > /dev/null
  done
  rm -rf venv command.h5 figure.png
}

ls -sh dist
check dist/*.whl
check dist/*.tar.gz
check "git+file://$repository"
echo "All three installs work."

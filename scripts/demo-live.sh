#!/bin/bash
# A simulated detector, `ringsum live` on its stream, and a plot that follows the result.
# Usage: demo-live.sh BUILD PYTHON FOLDER [FLAGS OF examples/simulated_detector.py]
set -euo pipefail
build=$(realpath "$1")
python=$("$2" -c 'import sys; print(sys.executable)')
detector=$(realpath "$(dirname "$0")/../examples/simulated_detector.py")
mkdir -p "$3"
cd "$3"
shift 3
export RINGSUM_PYTHON=$python PYTHONPATH=$build/python${PYTHONPATH:+:$PYTHONPATH}

trap 'kill $(jobs -p) 2> /dev/null || true' EXIT
rm -f demo-live.h5
echo "Open $PWD/demo-live.png in an image viewer: it follows the run."
"$python" "$detector" ipc://detector "$@" &
"$build/ringsum" live ipc://detector --sole-reader --bins 300 --unit q_A^-1 -o demo-live.h5 &
"$build/ringsum" plot demo-live.h5 --watch --title "A powder is heated" -o demo-live.png &
# The first to fail ends the others.
for _ in 1 2 3; do wait -n; done

#!/usr/bin/env bash
# Runs the C++ and the Python tests against one build, and fails if either does.
# Usage: run-tests.sh BUILD PYTHON [PYTEST_FLAG...]
set -uo pipefail
build=$1 python=$2
shift 2
jobs=${JOBS:-$(nproc)}
status=0

# Beside pytest, since one long test would leave the other cores idle.
ctest --test-dir "$build" --output-on-failure --no-tests=error > "$build/ctest.log" 2>&1 &
unit_tests=$!

workers=()
if "$python" -c 'import xdist' 2> /dev/null; then workers=(-n "$jobs" --dist loadfile); fi
RINGSUM=$build/ringsum OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 \
  "$python" -m pytest "${workers[@]}" "$@" || status=1
wait "$unit_tests" || status=1
cat "$build/ctest.log"
exit $status

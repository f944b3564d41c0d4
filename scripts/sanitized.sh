#!/usr/bin/env bash
# Runs a command in the environment that sanitized programs need.
set -euo pipefail

# The default status of a finding is 1, which a test may expect for other reasons.
export ASAN_OPTIONS=exitcode=66:${ASAN_OPTIONS:-}
export UBSAN_OPTIONS=exitcode=66:print_stacktrace=1:${UBSAN_OPTIONS:-}
suppressions=$(realpath "$(dirname "$0")/tsan-suppressions.txt")
export TSAN_OPTIONS=exitcode=66:halt_on_error=1:suppressions=\"$suppressions\":${TSAN_OPTIONS:-}

# PoCL brings LLVM, which takes over ASan's signal stack, and threads that TSan cannot follow.
export OCL_ICD_VENDORS=${OCL_ICD_VENDORS:-/nonexistent}

# The runtimes of g++ 12 and clang 14 crash under the wider address randomisation of new kernels.
if setarch --addr-no-randomize true 2> /dev/null; then
  exec setarch --addr-no-randomize "$@"
fi
exec "$@"

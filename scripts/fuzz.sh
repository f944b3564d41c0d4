#!/usr/bin/env bash
# Runs each fuzz target for a while, several at a time, and fails if any finds something.
# Usage: fuzz.sh BUILD SECONDS [TARGET...]
set -euo pipefail
export build=$1 seconds=$2
shift 2
if (($# == 0)); then
  mapfile -t all < <(basename -s _fuzz.cpp fuzz/*_fuzz.cpp)
  set -- "${all[@]}"
fi

fuzz_one() {
  local log=$build/logs/$1.log
  mkdir -p "$build/corpus/$1" "$build/findings" "$build/logs"
  if "$build/$1_fuzz" "$build/corpus/$1" -max_total_time="$seconds" -timeout=30 -rss_limit_mb=4096 \
    -artifact_prefix="$build/findings/$1-" > "$log" 2>&1; then
    echo "$1: $(tail -n 1 "$log")"
  else
    tail -n 40 "$log"
    echo "$1: FAILED, see $log"
    return 1
  fi
}
export -f fuzz_one

printf '%s\n' "$@" | xargs -n 1 -P "${JOBS:-$(nproc)}" bash -c 'fuzz_one "$1"' bash

#!/usr/bin/env bash
# Runs every formatter and linter, and fails if any of them does.
# Usage: lint.sh BUILD PYTHON [--reformat]
set -uo pipefail
build=$1 python=$2
status=0

# Each version of clang-format lays code out a little differently.
clang_format=$(command -v clang-format-14 || echo clang-format)
mapfile -t code < <(find src include tests fuzz benchmarks -regex '.*\.\(cpp\|hpp\|h\|cl\|cu\|cuh\|inl\)' | sort)

if [[ ${3:-} == --reformat ]]; then
  "$clang_format" -i "${code[@]}" && "$python" -m ruff format
  exit
fi

check() {
  echo "== $1"
  "${@:2}" || { echo "== $1 FAILED" && status=1; }
}

# A file needs its compile command. Only the CUDA engine's may lack one, where there is no nvcc.
tidy() {
  local file known=() unknown=0
  for file in "${code[@]}"; do
    [[ $file == *.cpp ]] || continue
    if grep -q "\"file\": \".*/$file\"" "$build/compile_commands.json"; then
      known+=("$file")
    else
      echo "$file is not part of this build"
      [[ $file == *cuda* ]] || unknown=1
    fi
  done
  # The largest go first, so that no core idles at the end.
  ls -S "${known[@]}" | xargs -n 1 -P "${JOBS:-$(nproc)}" clang-tidy -p "$build" --quiet \
    --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-error \
    2> >(grep -v 'warnings\? generated' >&2) && ((!unknown))
}

check clang-format "$clang_format" --dry-run --Werror "${code[@]}"
check "ruff format" "$python" -m ruff format --check
check "ruff check" "$python" -m ruff check
mapfile -t typed < <(find benchmarks fuzz python scripts src -name '*.py' -o -name '*.pyi')
check mypy "$python" -m mypy "${typed[@]}"
check clang-tidy tidy
exit $status

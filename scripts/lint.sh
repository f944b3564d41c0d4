#!/usr/bin/env bash
# Runs every formatter and linter, and fails if any of them does.
# Usage: lint.sh BUILD PYTHON [--reformat]
set -uo pipefail
build=$1 python=$2
status=0

# Each version of clang-format lays code out a little differently.
clang_format=$(command -v clang-format-14 || echo clang-format)

# Prints the project's files, in the given folders, whose extension matches the pattern.
files() {
  find "${@:2}" -regextype posix-extended -regex ".*\.($1)" 2> /dev/null | sort
}
folders=(src include tests fuzz benchmarks examples)
mapfile -t code < <(files 'cpp|hpp|h|cu|cuh|cl|inl' "${folders[@]}")
mapfile -t compiled < <(files cpp "${folders[@]}")
mapfile -t typed < <(files 'pyi?' python benchmarks fuzz scripts src examples)

if [[ ${3:-} == --reformat ]]; then
  "$clang_format" -i "${code[@]}" && "$python" -m ruff format
  exit
fi

check() {
  echo "== $1"
  "${@:2}" || { echo "== $1 FAILED" && status=1; }
}

check clang-format "$clang_format" --dry-run --Werror "${code[@]}"
check "ruff format" "$python" -m ruff format --check
check "ruff check" "$python" -m ruff check
check includes "$python" scripts/check_includes.py
check "keywords' types" cmake --build "$build" -j "$(nproc)" --target ringsum_stub
check mypy env MYPYPATH="$build/python" "$python" -m mypy "${typed[@]}"
check clang-tidy "$python" scripts/tidy.py "$build" "${compiled[@]}"
exit $status

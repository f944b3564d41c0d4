"""Runs a program that is built on pyFAI, unedited, under ringsum.patch_pyfai()."""

import argparse
import atexit
import os
import runpy
import sys

import ringsum


def parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m ringsum.patched",
        usage="%(prog)s [--histograms] [--verbose] (SCRIPT | -m MODULE) [ARGUMENT...]",
        description=__doc__,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--histograms", action="store_true", help="turn pyFAI's histogram methods into CSR too")
    add("--verbose", action="store_true", help="at the end, say which calls pyFAI kept, and why")
    add("-m", dest="is_module", action="store_true", help="the program is a module")
    # All after the program's name is its own, also a "--", which argparse would drop.
    first = next((at for at, word in enumerate(words) if not word.startswith("-")), len(words))
    options = parser.parse_args(words[:first])
    options.program = words[first:]
    if not options.program:
        parser.error("name a script, or a module after -m")
    if not (options.is_module or os.path.exists(options.program[0])):
        parser.error(f"{options.program[0]}: no such file")
    return options


def main() -> None:
    options = parse(sys.argv[1:])
    sys.argv, name = options.program, options.program[0]
    if not (options.is_module or sys.flags.safe_path):
        sys.path[0] = os.path.dirname(os.path.realpath(name))  # as `python SCRIPT` has it
    try:
        patch = ringsum.patch_pyfai(histograms=options.histograms)
    except (ringsum.InputError, ModuleNotFoundError) as error:
        print(f"ringsum: error: {error}", file=sys.stderr)
        sys.exit(2)
    if options.verbose:
        atexit.register(print, patch, file=sys.stderr)
    if options.is_module:
        runpy.run_module(name, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(name, run_name="__main__")


if __name__ == "__main__":
    main()

"""Writes first inputs for the fuzz targets: make_seeds.py FOLDER, with tests/ on the path.

Each TOPIC_seeds.py here has a function TOPIC_seeds() that maps targets to their inputs.
"""

import importlib
import sys
from pathlib import Path


def main(folder: Path) -> None:
    for source in sorted(Path(__file__).parent.glob("*_seeds.py")):
        if source.samefile(__file__):
            continue
        seeds = getattr(importlib.import_module(source.stem), source.stem)()
        for target, inputs in seeds.items():
            (folder / target).mkdir(parents=True, exist_ok=True)
            for number, content in enumerate(inputs):
                (folder / target / f"{source.stem}-{number}").write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

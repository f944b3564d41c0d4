"""Pictures of results and of benchmarks. They need the extra `ringsum[plot]`."""

from ringsum.plot._command import main
from ringsum.plot._draw import plot

__all__ = ["main", "plot"]

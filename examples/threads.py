"""A scan on every core.

    python threads.py geometry.poni scan_*.h5

ringsum reads, decompresses and integrates on its own threads, so there is no pool or queue to set
up, and no chunk to read by hand.
"""

import sys

import ringsum

poni, *files = sys.argv[1:]
result = ringsum.Integrator(poni, bins=1000, device="cpu").integrate_files(files)

print(f"{len(result.intensity)} patterns in {result.seconds:.2f} s, on {result.devices}")

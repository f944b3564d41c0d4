"""A million frames, on every GPU, into one array that other processes can open.

    python shared_array.py geometry.poni scan_*.h5

One process feeds all the GPUs, and the CPU where there is none. Each pattern is written straight
to its row of the shared memory.
"""

import sys
from multiprocessing.shared_memory import SharedMemory

import numpy as np

import ringsum

poni, *files = sys.argv[1:]
ai = ringsum.Integrator(poni, bins=1000)
shape = ai.result_shape(ringsum.info(files)["frames"])
memory = SharedMemory(create=True, size=4 * shape[0] * shape[1])
try:
    result = ai.integrate_files(files, out=np.ndarray(shape, np.float32, memory.buf))
    print(f"{shape[0]} patterns in {result.seconds:.2f} s, in /dev/shm/{memory.name}")
    # Another process reads them with np.ndarray(shape, np.float32, SharedMemory(name).buf).
finally:
    memory.unlink()

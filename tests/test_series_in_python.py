"""The Python package refuses the series that the command refuses, with the same way through."""

import numpy as np
import pytest

import ringsum
import support
from scans import Levels


@pytest.mark.parametrize("trust", ["order", "scans", "geometry"])
def test_trust_is_the_way_through(tmp_path, monkeypatch, trust):
    monkeypatch.chdir(tmp_path)
    levels, sums = Levels(), {}
    if trust == "order":
        inputs = sorted(levels.write(f"s_{n}.edf", n) for n in (9, 10))
    elif trust == "scans":
        inputs, sums = [levels.write("a.edf", 5), levels.write("b.edf", 5, 4, 5)], {"sum": 2}
    else:
        inputs = [levels.write(f"{name}.edf", n, WaveLength=n) for name, n in (("a", 10), ("b", 9))]
    poni = support.write_poni("a.poni", levels.shape)
    ai = ringsum.Integrator(poni, bins=1, solid_angle=False, device="cpu")
    with pytest.raises(ringsum.InputError, match=f'trust="{trust}"'):
        ai.integrate(inputs, **sums)
    found = ai.replace(trust=trust).integrate(inputs, **sums).intensity[:, 0]
    np.testing.assert_allclose(found, [10, 9], rtol=1e-5)

"""Living with h5py where both use one libhdf5, as in a conda environment."""

import contextlib
import importlib.util
from pathlib import Path

from ringsum import _core


def may_use_system_libhdf5(package: str) -> bool:
    """A wheel keeps its own copy in a folder beside the package."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return False
    return not (Path(spec.origin).parent.parent / f"{package}.libs").is_dir()


def settle_filters() -> None:
    """ringsum's filters only decode. hdf5plugin would not replace them, so it has to come first."""
    is_shared = may_use_system_libhdf5("ringsum") and may_use_system_libhdf5("h5py")
    _core.yield_to_other_filters(is_shared)
    if is_shared:
        with contextlib.suppress(ImportError):
            import hdf5plugin  # noqa: F401

"""Images from many frames."""

from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import NDArray

from ringsum import _core, _frames, _geometry, _keywords
from ringsum._errors import FrameWarning, warn
from ringsum._foreign import taken
from ringsum._geometry import GeometryLike
from ringsum._integrator import _file_names, _names_files
from ringsum._keywords import Keywords, Path
from ringsum._listener import Listener
from ringsum._result_memory import MOST_FAILURES_TOLD, describe_failure


def image(
    data: Any,
    stat: Literal["mean", "max", "sum", "std"] | None = None,
    *,
    hot: float | None = None,
    poni: GeometryLike | None = None,
    output: Path | None = None,
    overwrite: bool = False,
    **keywords: Unpack[Keywords],
) -> NDArray[Any]:
    """Each pixel's mean, or another statistic, over the frames in which it is valid; else NaN.

    With `hot`, it returns a boolean mask instead, of the pixels that lie over that many standard
    deviations above their ring in most frames. `data` is as for Integrator.integrate, and the
    keywords mirror the flags of `ringsum image`. Frames that cannot be read are left out, with a
    FrameWarning.
    """
    settings: dict[str, Any] = {} if poni is None else _geometry.geometry_settings(poni)
    _keywords.apply_keywords(keywords, settings, settings)
    settings |= _keywords.output_settings(output=output, overwrite=overwrite)
    source: list[str] | _frames.Frames
    if _names_files(data):
        source = _file_names(data)
    elif (name := _frames.stored_dataset(data)) is not None:
        source = [name]
        if len(getattr(data, "shape", ())) > 2 and settings.get("channel") is None:
            settings["channel"] = "all"
    else:
        source = _frames.from_data(taken(data))
    with Listener(settings.pop("progress", None)) as listener:
        pixels, frames, failed, failures = _core.image(source, settings, stat, hot, listener)
        listener.progress(frames, frames)
    if failed:
        told = "; ".join(describe_failure(*failure) for failure in failures[:MOST_FAILURES_TOLD])
        warn(f"{failed} of {frames} frames were left out: {told}", FrameWarning)
    return pixels if hot is None else pixels.view(np.bool_)

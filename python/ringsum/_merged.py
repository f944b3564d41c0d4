"""Several detectors, merged into one result."""

from collections.abc import Iterable, Sequence
from typing import Any, Unpack

from ringsum import _keywords
from ringsum._errors import InputError
from ringsum._foreign import taken
from ringsum._integrator import Integrator, _file_names
from ringsum._keywords import CallKeywords, FileKeywords, Keywords, Path
from ringsum._result import Result

# These belong to the whole call, so the first integrator alone hears of them.
_OF_THE_CALL = ("sum", "merge", "merge_with", "map", "snake", "progress")


class Merged:
    """Merges the frames of several detectors, or of one at several places, into the same bins.

    Each integrator keeps its own geometry, masks, corrections and normalization. They must agree
    in their bins and errors; keywords given here replace those of them all.

    A call takes one input for each integrator, with equally many frames, and frame k of each goes
    to the same row. Intensities are per steradian. The plans are kept for the next call.
    """

    def __init__(self, integrators: Iterable[Integrator], **keywords: Unpack[Keywords]) -> None:
        given = tuple(integrators)
        if not given:
            raise InputError("`Merged` needs at least one Integrator")
        if not all(isinstance(one, Integrator) for one in given):
            raise TypeError("`Merged` takes Integrators; make one from each geometry")
        self.integrators = tuple(one.replace(**keywords) for one in given) if keywords else given

    def __repr__(self) -> str:
        return f"<ringsum.Merged: {', '.join(map(repr, self.integrators))}>"

    def result_shape(self, rows: int | None = None) -> tuple[int, ...]:
        """The shape that `out` needs for this many rows, or the shape of one."""
        return self.integrators[0].result_shape(rows)

    def integrate(
        self,
        data: Sequence[Any],
        *,
        out: Any = None,
        out_sigma: Any = None,
        **call: Unpack[CallKeywords],
    ) -> Result:
        """Each item of `data` is anything that `Integrator.integrate` takes.

        The result keeps the leading axes of the first.
        """
        inputs = taken(self._one_for_each(data))
        for item in inputs:
            self.integrators[0]._refuse_overlap(item, out=out, out_sigma=out_sigma)
        return self._run(inputs, _keywords.call_settings(call), out, out_sigma)

    def integrate_files(
        self,
        paths: Sequence[Path | Iterable[Path]],
        *,
        out: Any = None,
        out_sigma: Any = None,
        **call: Unpack[FileKeywords],
    ) -> Result:
        """Each item of `paths` is anything that `Integrator.integrate_files` takes."""
        inputs = [_file_names(item) for item in self._one_for_each(paths)]
        self.integrators[0]._file_settings(call)  # checks them
        return self._run(inputs, _keywords.output_settings(**call), out, out_sigma)

    def _one_for_each(self, inputs: Any) -> list[Any]:
        count = len(self.integrators)
        if _keywords.is_path(inputs) or len(inputs) != count:
            raise InputError(f"give a list of {count} inputs, one for each integrator")
        return list(inputs)

    def _run(self, inputs: list[Any], call: dict[str, Any], out: Any, out_sigma: Any) -> Result:
        first, *others = self.integrators
        scales = {one._call_defaults.get("normalization") or 1 for one in self.integrators}
        if "normalization" in call and len(scales) > 1:
            raise InputError(
                "`normalization` would replace the integrators' own, which differ; "
                "give the call's factor as `monitor`"
            )
        shared = {
            name: value
            for name, value in call.items()
            if name not in _OF_THE_CALL and _keywords.OPTIONS[name].taken_by == "call"
        }
        further = []
        for integrator, item in zip(others, inputs[1:], strict=True):
            own = integrator._call_defaults | shared
            further.append((integrator._core, integrator._source_of(item, own)[0], own))
        settings = first._call_defaults | call | {"further": further}
        if not others and settings.get("merge") is None and settings.get("sum") in (None, 1):
            settings["merge"] = 1
        source, leading = first._source_of(inputs[0], settings)
        return first._run(source, leading, settings, out, out_sigma)

"""A result for each scan."""

import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ringsum import _core, _result_file, _result_memory
from ringsum._errors import FrameWarning, InputError, RunWarning, reword, warn
from ringsum._listener import Listener
from ringsum._origins import Origins
from ringsum._result import Job, Result


class ScanResults(Iterator[Result]):
    """Does the next job each time that it is asked for a result. `len` is the number of jobs."""

    _was_asked = True  # until there is work to forget

    def __init__(self, core: _core.Integrator, inputs: list[str], settings: dict[str, Any]) -> None:
        self._progress, self._is_dry = settings.get("progress"), settings.get("dry_run")
        with Listener() as listener:
            self._jobs = _core.ScanJobs(core, inputs, settings, listener)
        self._was_asked = False

    def __len__(self) -> int:
        return len(self._jobs)

    def __next__(self) -> Result:
        self._was_asked = True
        with Listener(self._progress) as listener:
            fields = self._jobs.next(listener)
        if fields is None:
            raise StopIteration
        output = fields["output"]
        job = Job(
            fields["scans"],
            fields["action"],
            reword(fields["reason"]),
            fields["shortfalls"],
            reword(fields["error"]),
            fields["frames_failed"],
        )
        result = self._result(output, job)
        job = result.job or job
        _result_memory.add_summary(result, fields)
        for text in filter(
            None, [job.action == "refuse" and job.reason, job.error, *job.shortfalls]
        ):
            warn(f"{output or ', '.join(job.scans)}: {text}", RunWarning)
        if job.frames_failed and not result.status.size:
            warn(f"{output}: {job.frames_failed} frames were not integrated", FrameWarning)
        _result_memory.warn_of_failures(result, f"{output}: ")
        return result

    def _result(self, output: str, job: Job) -> Result:
        if job.action == "refuse" or job.error:
            return _without_rows(output, job, job.error or job.reason)
        if self._is_dry or not _result_memory.is_nexus(output):
            why = "this is a dry run" if self._is_dry else "text is not read back"
            return _without_rows(output, job, why)
        try:
            result = _result_file.load(output, lazily=True)
        except InputError as error:
            return _without_rows(output, job._replace(error=str(error)), str(error))
        result.job = job
        return result

    def __del__(self) -> None:
        if not self._was_asked:
            warn("`integrate_scans` did nothing: loop over it, or give it to list()", RunWarning)


def _without_rows(output: str, job: Job, why: str) -> Result:
    status, counts = np.empty(0, np.uint8), np.empty(0, np.int32)
    return Result(
        wavelength=None,
        status=status,
        path=pathlib.Path(output) if output else None,
        job=job,
        _reductions={},
        _origins=Origins(
            status=status, frames_used=counts, scan=None, point=None, time=None, scans=[], motors={}
        ),
        _counts={"invalid_pixels": counts},
        _why_empty=why,
    )

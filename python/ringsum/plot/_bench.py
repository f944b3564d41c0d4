"""Charts of what `ringsum bench` measured."""

from typing import Any

from matplotlib import ticker
from matplotlib.axes import Axes

STAGE_NAMES = {
    "whole": "file to file",
    "read": "read",
    "read_decode": "read and decode",
    "write": "write",
    "storage": "read, cold",
    "feed": "feed",
    "bus": "bus",
    "kernel": "kernel",
}


def scaling(ax: Axes, report: dict[str, Any]) -> None:
    """The whole job's rate against threads, a line for each device."""
    threads: set[int] = set()
    for device in devices(report):
        rates = rates_of(report, device)
        points = sorted(
            (rate["threads"], rate["frames_per_second"])
            for rate in rates
            if rate["stage"] == "whole"
        )
        if not points:
            continue
        counts, speeds = zip(*points, strict=True)
        threads.update(counts)
        ax.plot(counts, speeds, "o-", label=device)
        if device == "cpu" and len(points) > 1:
            ideal = [speeds[0] * count / counts[0] for count in counts]
            ax.plot(counts, ideal, ":", color="0.5", label="cpu, if in proportion")
    ax.set(xlabel="Threads", ylabel="Frames a second, file to file")
    ax.set_xlim(left=0)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", steps=[1, 2, 4, 8, 10], integer=True))
    ax.yaxis.set_major_formatter("{x:,g}")
    if threads:
        ax.legend(frameon=False)


def stages(ax: Axes, report: dict[str, Any]) -> None:
    """What each stage could do alone, on its most threads, beside the whole job."""
    bars: list[dict[str, Any]] = []
    for device in devices(report):
        by_threads = sorted(rates_of(report, device), key=lambda rate: rate["threads"])
        widest = {rate["stage"]: rate for rate in by_threads}
        bars += sorted(widest.values(), key=lambda rate: rate["stage"] == "whole")
    speeds = [bar["frames_per_second"] for bar in bars]
    colours = ["tab:blue" if bar["stage"] == "whole" else "0.7" for bar in bars]
    drawn = ax.barh(range(len(bars)), speeds, color=colours, log=True)
    ax.bar_label(drawn, [f"{speed:,.{0 if speed >= 100 else 1}f}" for speed in speeds], padding=3)
    names = [f"{bar['device']}: {STAGE_NAMES.get(bar['stage'], bar['stage'])}" for bar in bars]
    ax.set_yticks(range(len(bars)), names, parse_math=False)
    ax.invert_yaxis()
    ax.set(xlabel="Frames a second", xlim=(min(speeds) / 4, max(speeds) * 4))


def devices(report: dict[str, Any]) -> list[str]:
    return list(dict.fromkeys(rate["device"] for rate in report["rates"]))


def rates_of(report: dict[str, Any], device: str) -> list[dict[str, Any]]:
    return [rate for rate in report["rates"] if rate["device"] == device]

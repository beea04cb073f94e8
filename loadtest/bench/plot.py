"""The lateness plot: by percentile and over time, of each work's median run."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from loadtest.bench.results import PERCENTILES, Results

_P99 = PERCENTILES.index(99)
_PROMISE_MS = 2000


def draw(results: Results, file: Path) -> None:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    spread, timeline = figure.subplots(1, 2, sharey=True)
    for result in results.values():
        for name, curves in result.sheet.curves.items():
            curve = sorted(curves, key=lambda run: run.percentiles[_P99])[len(curves) // 2]
            label = name if result.scale == 1 else f"{name} (scale {result.scale:g})"
            spread.plot(
                [100 / (100 - percent) for percent in PERCENTILES],
                [seconds * 1000 for seconds in curve.percentiles],
                label=label,
            )
            timeline.plot(
                [100 * at / curve.timeline[-1][0] for at, _ in curve.timeline],
                [seconds * 1000 for _, seconds in curve.timeline],
            )
    spread.set(xscale="log", yscale="log", title="Lateness by percentile", ylabel="ms")
    spread.set_xticks([2, 10, 100, 1000], ["50", "90", "99", "99.9"])
    spread.set_xlabel("percentile")
    spread.yaxis.set_major_formatter("{x:,g}")
    spread.minorticks_off()
    timeline.set(title="p99 lateness over time", xlabel="% of the run")
    for axes in (spread, timeline):
        axes.axhline(_PROMISE_MS, color="grey", linestyle="--", linewidth=1)
        axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    # Text stays text, and the same results give the same file.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "lateness"}):
        figure.savefig(file, metadata={"Date": None})

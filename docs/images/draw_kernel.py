"""Draws kernel.png beside this file: python docs/images/draw_kernel.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from sklearn.datasets import make_moons

from offnominal_detectors import DSHDD, SVDD

COLOURS = {"normal": "#cfe5f5", "review": "#fbdf8f", "anomaly": "#ffffff"}


def draw_regions(axes, title, model, edges, names, rows):
    x, y = np.meshgrid(np.linspace(-1.7, 2.7, 400), np.linspace(-1.25, 1.75, 300))
    scores = model.anomaly_score(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
    axes.contourf(x, y, scores, [scores.min(), *edges, scores.max()], colors=[COLOURS[n] for n in names])
    axes.contour(x, y, scores, edges, colors="#333333", linewidths=1, linestyles=["--", "-"][-len(edges) :])
    axes.scatter(*rows.T, s=5, color="#1f3b57")
    axes.set(title=title, xticks=[], yticks=[], aspect="equal")


def main():
    rows = make_moons(400, noise=0.13, random_state=0)[0]
    kernel = {"sigma": 0.75, "scale": None}
    single = SVDD(nu=0.1, **kernel).fit(rows)
    double = DSHDD(review_rate=0.15, alarm_rate=0.01, **kernel).fit(rows)

    figure = Figure(figsize=(10, 4.1), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_regions(left, "SVDD: one boundary", single, [-single.offset_], ["normal", "anomaly"], rows)
    draw_regions(right, "DSHDD: three regions", double, double.limits_, list(COLOURS), rows)
    keys = [Patch(facecolor=colour, edgecolor="#333333", label=name) for name, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(Path(__file__).with_name("kernel.png"), dpi=100)


if __name__ == "__main__":
    main()

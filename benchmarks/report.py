"""Turn the output of `python -m benchmarks --json FILE` into the manual's tables and picture.

python -m benchmarks.report FILE
"""

import json
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt

OURS = "windfirm"
DOCS = Path(__file__).parents[1] / "docs"
SECTIONS = {
    "theil-sen": "Theil–Sen",
    "earth": "Earth",
    "forest": "Forests",
    "files": "Files, bagging and ranking",
    "interfaces": "A cluster, the command line and grid searches",
}
HEADLINES = {
    "theil-sen 2,000 x 10, 100,000": "Theil–Sen, 2,000 × 10, 100,000 subsets",
    "theil-sen theil_sen_line 1,000,000 points": "Exact line, 1,000,000 points",
    "earth 10,000 x 20, 41 terms": "Earth, 10,000 × 20",
    "earth 100,000 x 20, 41 terms": "Earth, 100,000 × 20",
    "forest fit 100,000 x 20, RandomForestRegressor": "Random forest regressor, 100,000 × 20",
    "forest fit 100,000 x 136, ExtraTreesRegressor": "Extra trees regressor, 100,000 × 136",
    "forest fit adult": "Random forest classifier, adult",
    "forest fit covertype": "Extra trees classifier, covertype",
    "forest predict 100,000 rows, RandomForestRegressor": "Random forest, predicting 100,000 rows",
}


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1e3:.3g} ms"


def ratios(record):
    """Each peer's time over ours, the fastest peer first."""
    results = {name: each for name, each in record["results"].items() if "seconds" in each}
    ours = results.pop(OURS)["seconds"]
    found = {name: each["seconds"] / ours for name, each in results.items()}
    return dict(sorted(found.items(), key=lambda pair: pair[1]))


def row(record):
    results, targets, peers = record["results"], record["targets"], []
    ours = results[OURS]
    for rank, (name, ratio) in enumerate(ratios(record).items()):
        target = max(targets.get(name, 0), 0 if rank else targets.get("fastest", 0))
        text = (
            f"{ratio:,.0f}x" if ratio >= 20 else f"{ratio:.2g}x" if ratio < 1 else f"{ratio:.1f}x"
        )
        if ratio < target:
            text = f"**{ratio:.3g}x, aim {target:.2g}x**"
        size = (
            f", {results[name]['size'] / ours['size']:.1f}x the size"
            if "size" in results[name]
            else ""
        )
        peers.append(f"{name} {text} ({results[name]['score']:.4g}{size})")
    name = record["case"].split(" ", 1)[1].replace("survey ", "").replace(" x ", " × ")
    cells = [name, duration(ours["seconds"]), f"{ours['peak'] / 1e6:,.0f}"]
    return [*cells, f"{record['metric']} {ours['score']:.4g}", "; ".join(peers)]


def tables(records):
    lines = []
    for prefix, title in SECTIONS.items():
        lines += ["", f"### {title}", "", "| Work | Time | Peak MB | Accuracy | Peers |"]
        lines.append("| --- | --- | --- | --- | --- |")
        lines += [f"| {' | '.join(row(r))} |" for r in records if r["case"].startswith(prefix)]
    return "\n".join(lines) + "\n\n"


def draw(records):
    figure, ax = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for start, label in HEADLINES.items():
        record = next(record for record in records if record["case"].startswith(start))
        peer, ratio = next(iter(ratios(record).items()))
        bars = ax.barh(label, ratio - 1, left=1, color="#2a6f97")
        ax.bar_label(
            bars,
            [f"{ratio:.{int(ratio < 20)}f}x {peer.split(',')[0]}"],
            padding=4,
            fontsize="small",
        )
    ax.set(xscale="log", xlim=(1, 3000), xlabel="times as fast as the fastest peer, on two cores")
    ax.set_xticks([1, 2, 10, 100, 1000], ["1", "2", "10", "100", "1000"])
    ax.invert_yaxis()
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "benchmarks.png", dpi=110)


def main(path):
    lines = Path(path).read_text().splitlines()
    records = list({record["case"]: record for record in map(json.loads, lines)}.values())
    page = DOCS / "benchmarks.md"
    between = r"(?<=<!-- tables -->\n).*(?=<!-- end of tables -->)"
    page.write_text(re.sub(between, lambda _: tables(records), page.read_text(), flags=re.S))
    draw(records)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The interval's coverage, and what the report pools, shows and escapes."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import STORED
from scipy.special import expit

from cipherseq.analysis.breakdowns import error_by_length, error_by_position
from cipherseq.analysis.intervals import Difference, difference
from cipherseq.analysis.outline import marked
from cipherseq.analysis.runs import Run, Variant, find_runs, group_runs
from cipherseq.metrics.text import score_text
from cipherseq.store import records

NASTY = "=<script>&|_\\input{x}$^$%"


def ratio(totals):
    return totals[0] / totals[1]


def simulated(rng, levels, seed_noise, line_noise, lines=80):
    """Right-or-wrong lines for three seeds of two configs. Lines have a shared difficulty, and one for each config."""
    shared = rng.normal(0, 1, lines)
    for level in levels:
        odds = level + shared + rng.normal(0, line_noise, lines) + rng.normal(0, seed_noise, (3, 1))
        yield np.stack([rng.random((3, lines)) < expit(odds), np.ones((3, lines))], -1)


@pytest.mark.parametrize("seed_noise, line_noise", [(1.0, 0.0), (0.0, 4.0), (0.5, 1.5)])
def test_intervals_cover_the_true_difference(seed_noise, line_noise):
    rng = np.random.default_rng(0)
    noise = rng.normal(0, np.sqrt(1 + seed_noise**2 + line_noise**2), 400_000)
    truth = (expit(0.7 + noise) - expit(noise)).mean()
    found = [difference(*simulated(rng, (0.7, 0), seed_noise, line_noise), ratio, 100) for _ in range(500)]
    assert 0.93 <= np.mean([abs(one.estimate - truth) <= one.margin for one in found]) <= 0.995


def test_verdicts():
    rng = np.random.default_rng(0)
    ours, base = simulated(rng, (2, -1), 0.1, 0.1)
    assert difference(ours, base, ratio).verdict(True) == "better"
    assert difference(ours, base, ratio).verdict(False) == "worse"
    assert difference(ours[:1], base, ratio).verdict(True) == "not distinguishable"
    assert difference(np.ones((3, 9, 2)), np.ones((3, 9, 2)), ratio) == Difference(0, 0)


def imitate(folder, overrides, seed, wrong=0, fingerprint=None):
    """A copy of a stored run, with other settings and its first `wrong` lines spoiled."""
    shutil.copytree(STORED / "transformer", folder, ignore=shutil.ignore_patterns("checkpoints"))
    config, metrics = (records.read_record(folder / name) for name in ("config.yaml", "metrics.json"))
    config["model"]["marker"] = overrides
    records.write_record(folder / "config.yaml", config | {"seed": seed, "overrides": [*overrides, f"seed={seed}"]})
    rows = records.read_predictions(folder / "predictions.jsonl")
    for index, row in enumerate(rows):
        row["prediction"] = NASTY if index < wrong else row["reference"]
    records.write_predictions(folder / "predictions.jsonl", rows)
    metrics["test"] |= score_text([row["prediction"] for row in rows], [row["reference"] for row in rows])
    metrics["corpus"]["fingerprint"] = fingerprint or metrics["corpus"]["fingerprint"]
    (folder / "metrics.json").write_text(json.dumps(metrics))


def test_the_report_has_every_format_and_keeps_text_as_text(tmp_path, command):
    for seed in (1, 2, 3):
        imitate(tmp_path / f"runs/c1-{seed}", ["experiment=c1"], seed)
        imitate(tmp_path / f"runs/odd-{seed}", [NASTY], seed, wrong=7 + seed)
    assert command("report", tmp_path / "runs", "--output", tmp_path).status == 0
    quality, differences = (
        list(csv.DictReader((tmp_path / f"{n}.csv").read_text().splitlines())) for n in ("quality", "differences")
    )
    assert [row["Config"] for row in quality] == [
        "C1 base",
        f"'{NASTY}",
        "Only spaces (floor)",
        "Key recovery (ceiling)",
    ]
    assert [float(quality[1][name]) for name in ("Lines exact", "Lines exact SD")] == pytest.approx([0.1, 0.1])
    assert {row["Verdict"] for row in differences} == {"worse"}
    page, markdown, latex = ((tmp_path / name).read_text() for name in ("report.html", "report.md", "quality.tex"))
    assert "<script" not in page + markdown and "&lt;script&gt;" in page and r"\|" in markdown
    assert page.count('src="data:image/png') == page.count("src=") == len(list(tmp_path.glob("*.png"))) == 5
    assert r"\textbackslash{}input\{x\}\$\textasciicircum{}\$\%" in latex


def test_other_corpora_and_repeats_are_never_pooled_and_missing_runs_are_named(tmp_path):
    for name, seed, fingerprint in (("a", 1, None), ("b", 2, None), ("c", 2, None), ("d", 3, "other"), ("e", 4, None)):
        imitate(tmp_path / name, ["experiment=c1"], seed, fingerprint=fingerprint)
    (tmp_path / "e" / "metrics.json").unlink()
    (tmp_path / "e" / "failure.txt").write_text("it broke")
    runs, notes = find_runs([tmp_path, tmp_path / "a"])
    assert [[len(v.runs) for v in comparison.variants] for comparison in group_runs(runs, None, notes)] == [[2], [1]]
    assert "it broke" in notes[0] and "not counted again" in notes[1]


def test_the_report_reads_stored_runs_and_exports(tmp_path, command):
    assert command("report", STORED / "export", STORED / "lstm", "--output", tmp_path).status == 0
    assert "has no predictions.jsonl" in (tmp_path / "report.md").read_text() and (tmp_path / "2-bleu.png").exists()
    assert "No finished run" in command("report", tmp_path, "--output", tmp_path).err


def test_errors_are_placed_and_marked():
    rows = [{"reference": "a" * 8 + "bc", "prediction": "a" * 8 + "xc"}, {"reference": "aaaa", "prediction": "aaaa"}]
    variant = Variant("", [Run(None, {}, {}, rows, [])])
    places, rates = error_by_position(variant)
    assert [place >= 8 for place in places] == [rate > 0 for rate in rates]
    assert error_by_length(variant) == ([4, 10], [0, 0.1])
    assert marked("abc", "axc") == [("same", "a"), ("missing", "b"), ("wrong", "x"), ("same", "c")]


def test_a_damaged_run_is_left_out_and_named(tmp_path):
    for seed in (1, 2, 3):
        imitate(tmp_path / str(seed), [], seed)
    (tmp_path / "1" / "config.yaml").write_text((tmp_path / "1" / "config.yaml").read_text()[:200])
    metrics = json.loads((tmp_path / "2" / "metrics.json").read_text())
    (tmp_path / "2" / "metrics.json").write_text(json.dumps({k: v for k, v in metrics.items() if k != "hardware"}))
    runs, notes = find_runs([tmp_path])
    assert len(runs) == 1 and "config.yaml is" in notes[0] and "hardware is missing" in notes[1]

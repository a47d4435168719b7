"""The interval's coverage, and what the report pools, shows and escapes."""

import csv
import itertools
import json
import re
import shutil

import numpy as np
import pytest
from helpers import KEY, LAST_OF_FORMAT_1, LAST_OF_FORMAT_2, STORED
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from scipy.special import expit

from cipherseq.cipher import xor
from cipherseq.config.compose import config_from
from cipherseq.config.labels import labels_of
from cipherseq.jobs.sweep import note_sweep
from cipherseq.metrics.summary import METRICS
from cipherseq.metrics.text import score_text
from cipherseq.report.breakdowns import error_by_length, error_by_position, steps_to
from cipherseq.report.comparisons import findings_in
from cipherseq.report.document import Plot, to_html, to_markdown
from cipherseq.report.outline import warnings_on
from cipherseq.report.paired import difference
from cipherseq.report.runs import Run, Variant, find_runs
from cipherseq.report.samples import marked, samples
from cipherseq.report.tables import difference_cells
from cipherseq.runs import records

NASTY = "=<script>&|_\\input{x}$^$%"


def ratio(totals):
    return totals[0] / totals[1]


def simulated(rng, levels, seed_noise, line_noise, lines=80):
    """Right-or-wrong lines for three seeds of two configs. Lines have a shared difficulty, and one for each config."""
    shared = rng.normal(0, 1, lines)
    for level in levels:
        odds = level + shared + rng.normal(0, line_noise, lines) + rng.normal(0, seed_noise, (3, 1))
        yield np.stack([rng.random((3, lines)) < expit(odds), np.ones((3, lines))], -1)


@pytest.mark.slow
@pytest.mark.parametrize("seed_noise, line_noise", [(1.0, 0.0), (0.0, 4.0), (0.5, 1.5)])
def test_intervals_cover_the_true_difference(seed_noise, line_noise):
    rng = np.random.default_rng(0)
    noise = rng.normal(0, np.sqrt(1 + seed_noise**2 + line_noise**2), 400_000)
    truth = (expit(0.7 + noise) - expit(noise)).mean()
    found = [difference(*simulated(rng, (0.7, 0), seed_noise, line_noise), ratio) for _ in range(500)]
    assert np.mean([low <= truth <= high for low, high in (one.interval(0.05 / 2) for one in found)]) >= 0.95


def test_verdicts():
    rng = np.random.default_rng(0)
    ours, base = simulated(rng, (2, -1), 0.1, 0.1)
    cases = (ours, base, "bleu"), (ours, base, "levenshtein"), (ours[:1], base[:1], "bleu"), (base, base, "bleu")
    said = [difference_cells(difference(a, b, ratio), METRICS[name])[-1] for a, b, name in cases]
    assert said == ["better", "worse", "not tested", "not distinguishable"]


def imitate(folder, overrides, seed, wrong=0, fingerprint=None, bits=None, **settings):
    """A copy of a stored run, with other settings and its first `wrong` lines spoiled."""
    shutil.copytree(STORED / "transformer", folder, ignore=shutil.ignore_patterns("checkpoints"))
    config, metrics = (records.read_record(folder / name) for name in ("config.yaml", "metrics.json"))
    typed = config_from(overrides).model_dump(include={"model", "callbacks"})
    config |= typed | {"model": typed["model"] | settings}
    records.write_record(
        folder / "config.yaml", config | {"format": 1, "seed": seed, "overrides": [*overrides, f"seed={seed}"]}
    )
    rows = records.read_predictions(folder / "predictions.jsonl")
    for index, row in enumerate(rows):
        row["prediction"] = NASTY if index < wrong else row["reference"]
    records.write_predictions(folder / "predictions.jsonl", rows)
    metrics["test"] |= score_text([row["prediction"] for row in rows], [row["reference"] for row in rows])
    metrics["test"]["bits_per_char"] = bits or 1 + wrong + seed / 100
    metrics["corpus"]["fingerprint"] = fingerprint or metrics["corpus"]["fingerprint"]
    (folder / "metrics.json").write_text(json.dumps(metrics))


def rewrite_overrides(folder, overrides):
    records.write_record(folder / "config.yaml", records.read_record(folder / "config.yaml") | {"overrides": overrides})


@pytest.mark.slow
def test_the_report_has_every_format_and_keeps_text_as_text(tmp_path, command):
    for seed in (1, 2, 3):
        imitate(tmp_path / f"runs/c1-{seed}", ["experiment=c1"], seed)
        imitate(tmp_path / f"runs/odd-{seed}", ["experiment=c1"], seed, wrong=7 + seed, **{NASTY: 1})
        rewrite_overrides(tmp_path / f"runs/odd-{seed}", ["some=thing"])
    assert command("report", tmp_path / "runs", "--output", tmp_path).status == 0
    quality, differences = (
        list(csv.DictReader((tmp_path / f"{n}.csv").read_text().splitlines())) for n in ("quality", "differences")
    )
    assert [row["Config"] for row in quality] == [
        "C1 base",
        f"'{NASTY}=1",
        "Only spaces (floor)",
        "Key recovery (ceiling)",
    ]
    assert [float(quality[1][name]) for name in ("Lines exact", "Lines exact SD")] == pytest.approx([0.1, 0.1])
    assert {row["Verdict"] for row in differences} == {"worse"}
    page, markdown, latex = ((tmp_path / name).read_text() for name in ("report.html", "report.md", "quality.tex"))
    assert "<script" not in page + markdown and "&lt;script&gt;" in page and r"\|" in markdown
    assert page.count('src="data:image/png') == page.count("src=") == 7
    assert "is worse than C1 base" in page
    assert {path.read_bytes()[:4] for path in tmp_path.glob("bars-*")} == {b"%PDF", b"\x89PNG"}
    assert len(list(tmp_path.glob("bars-*"))) == 14 and (tmp_path / "bars-sequence_accuracy.png").exists()
    assert r"\textbackslash{}input\{x\}\$\textasciicircum{}\$\%" in latex


def test_other_corpora_and_repeats_are_never_pooled_and_missing_runs_are_named(tmp_path):
    for name, seed, fingerprint in (("a", 1, None), ("b", 2, None), ("c", 2, None), ("d", 3, "other"), ("e", 4, None)):
        imitate(tmp_path / name, ["experiment=c1"], seed, fingerprint=fingerprint)
    (tmp_path / "e" / "metrics.json").unlink()
    (tmp_path / "e" / "failure.txt").write_text("it broke")
    found = findings_in([tmp_path, tmp_path / "a"])
    assert [[len(v.runs) for v in comparison.variants] for comparison in found.comparisons] == [[2], [1]]
    assert "it broke" in found.notes[0] and "not counted again" in found.notes[1]


def test_the_report_reads_stored_runs_and_exports(tmp_path, command, no_drawing):
    assert command("report", STORED / "export", STORED / "lstm", "--output", tmp_path).status == 0
    assert "has no predictions.jsonl" in (tmp_path / "report.md").read_text() and (tmp_path / "2-bleu.png").exists()
    (tmp_path / "mine.csv").touch()
    assert command("report", STORED / "export", "--output", tmp_path).status == 0
    assert not list(tmp_path.glob("[12]-*")) and (tmp_path / "mine.csv").exists() and (tmp_path / "cost.csv").exists()
    assert "No finished run" in command("report", tmp_path, "--output", tmp_path).err


def test_errors_are_placed_and_marked():
    rows = [{"reference": "a" * 8 + "bc", "prediction": "a" * 8 + "xc"}, {"reference": "aaaa", "prediction": "aaaa"}]
    variant = Variant("", None, [Run(None, None, None, None, rows, [])])
    places, rates = error_by_position(variant)
    assert [place >= 8 for place in places] == [rate > 0 for rate in rates]
    assert error_by_length(variant) == ([4, 10], [0, 0.1])
    assert marked("abc", "axc", 0, 3) == [("same", "a"), ("missing", "b"), ("wrong", "x"), ("same", "c")]


@given(st.text("ab", min_size=1, max_size=12), st.text("abc", max_size=12), st.data())
def test_a_marked_stretch_spells_that_stretch_of_the_reference(reference, prediction, data):
    start = data.draw(st.integers(0, len(reference) - 1))
    stop = data.draw(st.integers(start + 1, len(reference)))
    spans = marked(reference, prediction, start, stop)
    assert "".join(text for kind, text in spans if kind != "wrong") == reference[start:stop]
    assert "".join(text for kind, text in spans if kind != "missing") in prediction


def test_samples_show_the_source_and_an_error_late_in_a_late_line(tmp_path):
    imitate(tmp_path / "run", ["experiment=c1"], 1)
    rows = records.read_predictions(tmp_path / "run" / records.PREDICTIONS)
    line = "a" * 300 + "bcd" + "e" * 300
    rows[-1] |= {"source": xor(line.encode(), KEY).hex(), "reference": line, "prediction": line.replace("c", "x")}
    records.write_predictions(tmp_path / "run" / records.PREDICTIONS, rows)
    _, sample = samples(findings_in([tmp_path]).comparisons[0].variants)
    start = line.index(sample.reference)
    assert ("wrong", "x") in sample.spans and f"line {len(rows)}, with 1 edit" in sample.label
    assert bytes.fromhex(sample.source) == xor(line.encode(), KEY)[start : start + len(sample.reference)]


def test_with_one_seed_the_scores_are_given_and_the_lack_of_a_verdict_is_said_once(tmp_path, command, no_drawing):
    for name in ("c1", "c2", "c3"):
        imitate(tmp_path / f"runs/{name}", [f"experiment={name}"], 1)
    assert command("report", tmp_path / "runs", "--output", tmp_path).status == 0
    page = (tmp_path / "report.md").read_text()
    assert page.count("No verdict is possible") == 1 and "not tested" not in page
    assert all(label in page for label in ("C1 base", "C2 RoPE", "C3 GQA"))


@pytest.mark.parametrize(
    "typed, sides",
    [
        ("experiment=c1", ("bytes", "bpe")),
        ("experiment=c5 tokenizer.source_size=99", ("bytes", "bytes")),
        ("experiment=c1 tokenizer.source_size=99 tokenizer.source_unit=bit", ("bpe of bits", "bpe")),
        ("tokenizer=bpe tokenizer.shared=true", ("bpe", "bpe")),
    ],
)
def test_each_side_has_its_own_kind_of_vocabulary(typed, sides):
    assert config_from(typed.split()).tokenizer.sides == sides


def test_a_damaged_run_is_left_out_and_named(tmp_path):
    for seed in (1, 2, 3):
        imitate(tmp_path / str(seed), [], seed)
    (tmp_path / "1" / "config.yaml").write_text((tmp_path / "1" / "config.yaml").read_text()[:200])
    metrics = json.loads((tmp_path / "2" / "metrics.json").read_text())
    (tmp_path / "2" / "metrics.json").write_text(json.dumps({k: v for k, v in metrics.items() if k != "hardware"}))
    found = find_runs([tmp_path])
    assert len(found.runs) == 1 and "config.yaml is" in found.notes[0] and "hardware is missing" in found.notes[1]


def labels_in(folder, base=None):
    (comparison,) = findings_in([folder], base).comparisons
    return [variant.label for variant in comparison.variants]


@pytest.mark.slow
@pytest.mark.parametrize(
    "typed, labels",
    [
        ([f"experiment=c{n}" for n in range(1, 6)], ["C1 base", "C2 RoPE", "C3 GQA", "C4 RMSNorm", "C5 BLT"]),
        ([f"experiment=c{n} model/norm=rmsnorm" for n in (1, 2)], ["positional=sinusoidal", "positional=rope"]),
        (["experiment=c1", "experiment=c1 model/ffn=relu"], ["C1 base", "ffn=relu"]),
        (["experiment=c1", "experiment=c1 tokenizer=bytes"], ["C1 base", "C1 base, tokenizer.kind=bytes"]),
        ([f"experiment=c1 model.dropout={n}" for n in (0.3, 0.0)], ["C1 base, dropout=0.3", "C1 base, dropout=0.0"]),
        ([f"experiment=c{n} tokenizer.source_size=99" for n in (1, 5)], ["C1 base", "C5 BLT"]),
        (["model.window=8", "model.window=null"], ["window=8", "window=null"]),
        (["model/attention=mha", "model/attention=gqa"], ["attention=mha", "attention=gqa"]),
        (
            ["", *(f"model/attention=gqa model.attention.kv_heads={n}" for n in (1, 2))],
            ["attention=mha", "attention=gqa, attention.kv_heads=1", "attention=gqa, attention.kv_heads=2"],
        ),
    ],
)
def test_labels_say_what_was_resolved(typed, labels):
    assert labels_of([config_from(overrides.split()) for overrides in typed]) == labels


def test_a_component_of_ones_own_goes_by_the_name_that_was_typed(tmp_path):
    (tmp_path / "model/residual").mkdir(parents=True)
    (tmp_path / "model/residual/canon.yaml").write_text("_target_: helpers.Mishap\n_partial_: true\n")
    configs = [config_from([f"model/residual={name}"], tmp_path) for name in ("pre", "canon")]
    assert labels_of(configs) == ["residual=pre", "residual=canon"]


def test_an_edited_file_and_other_callbacks_make_configs_of_their_own(tmp_path):
    imitate(tmp_path / "a", ["experiment=c1"], 1)
    imitate(tmp_path / "b", ["experiment=c1"], 2, width=128)
    imitate(tmp_path / "c", ["experiment=c1", "callbacks.decode.beam=2"], 3)
    imitate(tmp_path / "d", ["experiment=c1", "+callbacks.mean._target_=mine.Mean"], 4)
    imitate(tmp_path / "e", ["experiment=c1", "callbacks.decode.samples=3"], 5)
    changes = ["", ", width=128", ", callbacks.decode.beam=2", ", callbacks.mean=mine.Mean"]
    assert labels_in(tmp_path) == [f"C1 base{change}" for change in changes]


def test_the_base_is_the_first_value_of_the_sweep_unless_another_is_named(tmp_path):
    for norm in ("layernorm", "rmsnorm"):
        imitate(tmp_path / norm, [f"model/norm={norm}", f"model.heads={len(norm)}"], 1)
    task = ["model/norm=rmsnorm,layernorm", "seed=1,2"]
    (tmp_path / "multirun.yaml").write_text(json.dumps({"hydra": {"overrides": {"task": task}}}))
    first, second = "norm=rmsnorm, heads=7", "norm=layernorm, heads=9"
    assert labels_in(tmp_path) == [first, second] and labels_in(tmp_path, second) == [second, first]


def test_a_later_sweep_into_the_folder_leaves_the_base_as_it_was(tmp_path):
    for heads in (8, 4, 2):
        imitate(tmp_path / str(heads), [f"model.heads={heads}"], 1)
    for task in (["model.heads=8,4"], ["model.heads=2", "seed=1,2"], ["model.heads=4"]):
        note_sweep(tmp_path / records.SWEEPS, task)
    assert labels_in(tmp_path) == ["heads=8", "heads=4", "heads=2"]


def test_a_loss_on_whole_words_gets_no_verdict_against_another_vocabulary(tmp_path):
    for seed in (1, 2, 3):
        imitate(tmp_path / f"bytes-{seed}", [], seed)
        imitate(tmp_path / f"words-{seed}", ["tokenizer=words"], seed, bits=0.01)
        path = tmp_path / f"words-{seed}" / records.CONFIG
        records.write_record(path, records.read_record(path) | {"tokenizer": {"kind": "words", "target_size": 5}})
    assert "only under the same vocabulary" in findings_in([tmp_path]).comparisons[0].answers[0]


def test_labels_rename_configs_and_axes_and_an_unknown_one_is_refused(tmp_path, command, monkeypatch):
    drawn = []
    monkeypatch.setattr("cipherseq.report.document.to_image", lambda figure, *_: drawn.append(figure) or b"")
    study, config = [LAST_OF_FORMAT_2 / "ladder", "--output", tmp_path], "recipe.optimizer.lr=0.01"
    assert command("report", *study, "--label", config, "$low$", "--label", "Steps of training", "Updates").status == 0
    texts = {text.get_text() for figure in drawn for text in figure.findobj(Text)}
    assert {r"\$low\$", "Updates"} <= texts and not {config, "Steps of training"} & texts
    assert "$low$ is worse" in (tmp_path / "report.html").read_text()
    done = command("report", *study, "--label", "C9", "x")
    assert done.status == 1 and f"Choose from: recipe.optimizer.lr=0.05; {config}; " in done.err
    assert "one name" in command("report", *study, "--label", config, "recipe.optimizer.lr=0.05").err


def test_a_damaged_run_or_study_does_not_stop_the_report_of_a_study(tmp_path):
    whole, damaged = (shutil.copytree(LAST_OF_FORMAT_1 / "study", tmp_path / name) for name in ("a", "b"))
    first, *_, last = sorted(whole.glob("runs/*"))
    for path in (first / records.CONFIG, last / records.METRICS, damaged / records.STUDY):
        path.write_text(path.read_text()[:200])
    found = findings_in([tmp_path])
    (comparison,), (note,) = found.comparisons, found.notes
    assert "study.json is truncated" in note and [len(variant.runs) for variant in comparison.variants] == [2, 2]
    assert f"Delete {last}" in comparison.notes[0]


@pytest.mark.slow
def test_one_seed_is_not_tested_and_a_run_that_diverged_counts_against_its_config(tmp_path):
    for name, bits in (("c1", 1.0), ("c2", 0.1)):
        imitate(tmp_path / f"{name}-1", [f"experiment={name}"], 1, bits=bits)
    assert "was not tested" in findings_in([tmp_path]).comparisons[0].answers[0]
    for seed in (2, 3):
        imitate(tmp_path / f"c1-{seed}", ["experiment=c1"], seed, bits=1.0)
        imitate(tmp_path / f"c2-{seed}", ["experiment=c2"], seed, bits=0.1 + seed / 1000)
    assert "C2 RoPE is better" in findings_in([tmp_path]).comparisons[0].answers[0]
    (tmp_path / "c2-3" / "metrics.json").unlink()
    records.record_divergence(tmp_path / "c2-3", "It diverged.", 3)
    (comparison,) = findings_in([tmp_path]).comparisons
    assert "is unresolved" in comparison.answers[0] and comparison.verdicts[0].seeds == 3


def test_steps_to_a_loss_lie_between_the_logged_points():
    curves = [{"step": step, "train/bits_per_char": bits} for step, bits in ((10, 4), (20, 1), (30, 3), (40, 0.5))]
    run = Run(None, None, None, None, [], curves)
    assert [steps_to(loss, run) for loss in (2, 1, 0.1)] == [pytest.approx(15), 20, None]


def test_settings_without_effect_do_not_part_a_config(tmp_path):
    for seed, dropout, base in ((1, 0, 100), (2, 0.0, 1000)):
        imitate(tmp_path / str(seed), ["experiment=c1"], seed, dropout=dropout)
        config = records.read_record(tmp_path / str(seed) / "config.yaml")
        config["recipe"]["rope_base"] = base
        records.write_record(tmp_path / str(seed) / "config.yaml", config)
    assert [len(variant.runs) for variant in findings_in([tmp_path]).comparisons[0].variants] == [2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("counts", "said"),
    [
        ((3, 3, 3, 3), ["All configs, as in seed 1 of C1 base: 3 outputs"]),
        ((3, 1200, 0, 0), ["C1 base, seed 1: 3 outputs.*1 more of its seeds"]),
        ((0, 0, 0, 2), ["C2 RoPE, seed 2: 2 outputs"]),
    ],
)
def test_a_kind_of_warning_is_said_once_for_a_config_or_once_for_all(counts, said, tmp_path):
    for (name, seed), count in zip(itertools.product(("c1", "c2"), (1, 2)), counts, strict=True):
        imitate(tmp_path / f"{name}-{seed}", [f"experiment={name}"], seed)
        metrics = records.read_record(tmp_path / f"{name}-{seed}" / "metrics.json")
        metrics["test"]["cut_outputs"] = count
        records.write_record(tmp_path / f"{name}-{seed}" / "metrics.json", metrics)
    found = [text for text in warnings_on(findings_in([tmp_path]).comparisons[0]) if "length limit" in text]
    assert all(re.match(*pair) for pair in zip(said, found, strict=True))


def test_a_caption_stays_text():
    plot = Plot("atlas", f'"{NASTY}', None)
    page = to_html(plot, {"atlas.png": b""})
    assert "<script>" not in page + to_markdown(plot) and 'alt="&quot;=' in page

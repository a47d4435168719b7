"""From traces to the data of the page. A stretch is as much of a line as its views can show at once.

Places along a side are counted in cells: one for each byte, and one for each marker.
"""

import base64
import json
import math
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from rapidfuzz.distance import Hamming, Levenshtein
from torch import Tensor

from cipherseq.edits import edits
from cipherseq.errors import require
from cipherseq.explain.formulas import formula_of, plain_form
from cipherseq.inference.inspection import labels_on, spell, visibly, written_from
from cipherseq.inference.predictor import Predictor
from cipherseq.inference.trace import Axis, Piece, Stage, Trace, pieces_of_line, trace_piece
from cipherseq.markers import BOS, EOS, PAD, UNK
from cipherseq.metrics.notices import Tally
from cipherseq.models.lstm import LSTMSeq2Seq
from cipherseq.models.transformer import Transformer
from cipherseq.tokenizers.cipher_bpe import BitBPE

WHOLE = 66  # cells; a side of up to this many is shown whole
WRITTEN, EARLIER, READ = 32, 12, 52  # otherwise, the cells of a stretch's output, before it, and of its source
LIKELIEST, BY_LAYER, FEATURES = 5, 3, 48
MARKERS = {PAD: "PAD", BOS: "BOS", EOS: "EOS", UNK: "UNK"}

Data = dict[str, Any]
Windows = Mapping[str, range]  # the tokens of each side that a stretch shows


def packed(values: np.ndarray, kind: str) -> str:
    return base64.b64encode(np.nan_to_num(values).round().astype(kind).tobytes()).decode()


def shape_of(tensor: Tensor) -> str:
    return str(list(tensor.shape))


@dataclass
class Pass:
    """One piece of the line, which for most models is all of it."""

    predictor: Predictor
    piece: Piece
    offset: int  # the bytes of the line before it
    edited: Container[str]  # the files of the package whose formulas may have changed

    @cached_property
    def trace(self) -> Trace:
        return trace_piece(self.predictor, self.piece)

    @cached_property
    def cells(self) -> dict[str, list[int | str]]:
        """A byte's value, or a marker's name."""
        found: dict[str, list[int | str]] = {}
        for side, ids in self.trace.ids.items():
            tokenizer = getattr(self.predictor.tokenizers, side)
            spelt = (
                cell for token in ids for cell in ([MARKERS[token]] if token in MARKERS else tokenizer.pieces[token])
            )
            found[side] = ["BOS", *self.piece[0], "EOS"] if isinstance(tokenizer, BitBPE) else list(spelt)
        return found

    @cached_property
    def edges(self) -> dict[str, list[float]]:
        """The cell at which each token begins, and the end of the last."""
        widths = {side: getattr(self.predictor.tokenizers, side).widths for side in self.trace.ids}
        return {side: [0, *accumulate(widths[side][token] for token in ids)] for side, ids in self.trace.ids.items()}

    @cached_property
    def positions(self) -> list[int]:
        """Those whose output is asked for. A language model writes no EOS."""
        ids = self.trace.ids["target"][1:]
        return [t for t, token in enumerate(ids) if token != EOS or self.predictor.protocol.decodes]

    @cached_property
    def written(self) -> dict[str, Axis]:
        return {name: written_from(self.trace, name) for name in self.trace.axes}

    def label(self, token: int) -> str:
        return MARKERS.get(token) or spell(self.predictor, "target", [token])

    @cached_property
    def errors(self) -> dict[int, str]:
        """By cell of the target: what the reference has there, or the first choice of a model that only reads."""
        trace, wanted, cells = self.trace, self.piece[1], self.cells["target"]
        if not self.predictor.protocol.decodes:
            unscored = self.predictor.task.unscored(self.predictor.tokenizers.target)
            chosen = enumerate(zip(trace["logits"][0].argmax(-1).tolist(), trace.ids["target"][1:], strict=True))
            return {
                int(self.edges["target"][t + 1]): self.label(a) for t, (a, b) in chosen if a != b and b not in unscored
            }
        if wanted is None:
            return {}
        # A vocabulary of words puts a space before the first, which decoding takes off again.
        opening = self.predictor.tokenizers.target.decode(trace.ids["target"][1:2])
        skipped = 1 + (cells[1] == ord(" ") and not opening.startswith(b" "))
        written = [cell if isinstance(cell, int) else -1 for cell in cells[skipped:] if cell != "EOS"]
        distance = Hamming if self.predictor.protocol.aligned and len(written) == len(wanted) else Levenshtein
        found: dict[int, bytes] = {}
        wrong = set()
        for edit in distance.editops(written, list(wanted)):
            cell = min(skipped + edit.src_pos, len(cells) - 1)
            found[cell] = found.get(cell, b"") + wanted[edit.dest_pos : edit.dest_pos + (edit.tag != "delete")]
            wrong |= {cell} if edit.tag != "insert" else set()
        return {cell: "+" * (cell not in wrong) + (visibly(data) or "–") for cell, data in found.items()}

    def tokens_within(self, side: str, first: float, last: float) -> range:
        edges = self.edges[side]
        start = min(int(np.searchsorted(edges, first)), len(edges) - 2)
        return range(start, max(start + 1, int(np.searchsorted(edges, last, side="right")) - 1))

    def source_window(self, positions: list[int]) -> range:
        """Around what these outputs attend to most, or else around the same share of the line."""
        trace, edges = self.trace, np.array(self.edges["source"])
        if edges[-1] <= WHOLE:
            return range(len(edges) - 1)
        middle = np.mean(positions) / len(self.positions) * edges[-1]
        weights = 1e-6 / (1 + abs(edges[:-1] - middle))
        for stage in trace.stages:
            rows = [row for t in positions if stage.keys and (row := trace.row_of(stage.axis, t)) is not None]
            if rows and stage.keys:
                sums = trace[f"{stage.name}.weights"][0, :, rows].sum((0, 1)).nan_to_num().numpy()
                places = [group[0][1] for group in trace.axes[stage.keys] if group[0][0] == "source"]  # they come first
                weights[places] += sums[: len(places)]
        sums, ends = np.r_[0, weights.cumsum()], np.searchsorted(edges, edges[:-1] + READ, side="right") - 1
        first = edges[int((sums[ends] - sums[:-1]).argmax())]
        return self.tokens_within("source", first, first + READ)

    def stretches(self, start: int) -> Iterator[Data]:
        """Those that hold a byte from `start` on."""
        edges = self.edges["target"]
        groups: dict[float, list[int]] = {}
        for t in self.positions:
            groups.setdefault(0 if edges[-1] <= WHOLE else (edges[t + 1] - 1) // WRITTEN, []).append(t)
        for positions in groups.values():
            if self.offset + edges[positions[-1] + 2] - 1 > start:
                first = min(self.tokens_within("target", edges[positions[0]] - EARLIER, math.inf).start, positions[0])
                yield self.stretch(
                    positions, {"source": self.source_window(positions), "target": range(first, positions[-1] + 2)}
                )

    def stretch(self, positions: list[int], windows: Windows) -> Data:
        trace = self.trace
        rows = {
            name: [n for n, group in enumerate(axis) if any(place in windows[side] for side, place in group)]
            for name, axis in trace.axes.items()
        }
        return {
            "sides": {side: self.side(side, window) for side, window in windows.items()},
            "axes": {name: self.axis(name, shown, windows) for name, shown in rows.items()},
            "positions": [self.position(t, rows, windows["target"]) for t in positions],
            "layers": trace.layers,
            "stages": [self.stage(stage, rows) for stage in trace.stages],
        }

    def span(self, side: str, first: int, last: int, window: range) -> dict[str, float]:
        """Of the tokens from `first` to `last`, as far as the window shows them."""
        edges = self.edges[side]
        left, right = edges[max(first, window.start)], edges[min(last + 1, window.stop)]
        return {"x": left - math.floor(edges[window.start]), "width": right - left}

    def side(self, side: str, window: range) -> Data:
        left, right = math.floor(self.edges[side][window.start]), math.ceil(self.edges[side][window.stop])
        cells, letters, place = self.cells[side], [], 0
        as_bytes = bytes(cell if isinstance(cell, int) else 0 for cell in cells)
        is_text = side == "target" or not self.predictor.protocol.reads_a_cipher
        for letter in as_bytes.decode(errors="surrogateescape") if is_text else "":
            width = len(letter.encode(errors="surrogateescape"))
            if left <= place <= right - width and isinstance(cells[place], int):
                letters.append({"x": place - left, "width": width, "label": visibly(as_bytes[place : place + width])})
            place += width
        ids = self.trace.ids[side]
        tokens = [
            self.span(side, n, n, window)
            | {"label": MARKERS.get(ids[n]) or spell(self.predictor, side, ids[n : n + 1])}
            for n in window
        ]
        errors = self.errors.items() if side == "target" else ()
        return {
            "first": self.offset
            + left
            - (side == "source" and not self.predictor.task.reads_source and len(cells) > 2),
            "cells": cells[left:right],
            "letters": letters,
            "tokens": tokens,
            "errors": [
                {"x": cell - left, "width": 1, "label": label} for cell, label in errors if left <= cell < right
            ],
        }

    def axis(self, name: str, rows: list[int], windows: Windows) -> list[Data]:
        axis, written = [self.trace.axes[name][row] for row in rows], self.written[name]
        names = (labels_on(self.predictor, self.trace, one) for one in (axis, [written[row] for row in rows]))
        return [
            self.span(side := group[0][0], group[0][1], group[-1][1], windows[side])
            | {"side": side, "label": label, "writes": writes}
            for group, label, writes in zip(axis, *names, strict=True)
        ]

    def position(self, t: int, rows: Mapping[str, list[int]], window: range) -> Data:
        trace, token = self.trace, self.trace.ids["target"][t + 1]

        def choices(name: str, count: int) -> Data:
            chances = trace[name][0, t].nan_to_num()
            top = chances.topk(min(count, len(chances)))
            named = [
                [self.label(one), round(chance, 5), one == token]
                for chance, one in zip(top.values.tolist(), top.indices.tolist(), strict=True)
            ]
            return {"top": named, "own": round(float(chances[token]), 5)}

        own = {name: trace.row_of(name, t) for name in rows}
        return {
            "token": t + 1 - window.start,
            "byte": self.offset + int(self.edges["target"][t + 1]) - (token == EOS) / 2,  # an EOS lies between two
            "rows": {name: rows[name].index(row) for name, row in own.items() if row in rows[name]},
            "likeliest": choices("probabilities", LIKELIEST),
            "layers": [choices(f"{layer}.prediction", BY_LAYER) for layer in trace.layers],
        }

    def stage(self, stage: Stage, rows: Mapping[str, list[int]]) -> Data:
        trace, name = self.trace, stage.name
        kind, formula, place = formula_of(stage.part, name, self.predictor.model, self.edited)
        inner = {
            key: trace[f"{name}.{key}"]
            for key in ("input", "queries", "keys", "values", "weights")
            if f"{name}.{key}" in trace
        }

        def strip(tensor: Tensor) -> Data | None:
            is_overwritten = stage.axis == "line" and name == "source_embedding"  # by the target's, where that stands
            if is_overwritten or tensor.shape[:2] != (1, len(trace.axes[stage.axis])) or tensor.ndim < 3:
                return None
            values = tensor[0, rows[stage.axis]].flatten(1)[:, :FEATURES].float().nan_to_num(0, 0, 0).numpy()
            scale = float(abs(values).max(initial=0)) or 1.0
            return {"scale": scale, "features": values.shape[1], "values": packed(127 * values / scale, "i1")}

        found: Data = {
            "name": name,
            "kind": kind,
            "formula": formula,
            "place": place,
            "axis": stage.axis,
            "output": strip(trace[name]),
        }
        found["shapes"] = {key: shape_of(tensor) for key, tensor in (inner | {"output": trace[name]}).items()}
        if not formula and "input" in inner:
            found["input"] = strip(inner["input"])
        if stage.keys:
            weights = inner["weights"][0][:, rows[stage.axis]][:, :, rows[stage.keys]].numpy()
            found |= {"keys": stage.keys, "heads": len(weights), "weights": packed(65_535 * weights, "<u2")}
        return found


def stretches_of(predictor: Predictor, pieces: list[Piece], start: int) -> Iterator[Data]:
    length, edited = predictor.protocol.piece_length or 0, edits()
    for number, piece in enumerate(pieces):
        if not length or (number + 1) * length > start:
            yield from Pass(predictor, piece, number * length, edited).stretches(start)


def about(predictor: Predictor, pieces: list[Piece]) -> Data:
    model, length = predictor.model, predictor.protocol.piece_length
    parameters = sum(parameter.numel() for parameter in model.parameters())
    said = [f"{plain_form(model).__name__}, {parameters:,} parameters."]
    if schemes := [part for name, part in model.named_modules() if name.endswith("positional")]:
        kind, formula, _ = formula_of(schemes[-1], "", model, edits())
        said.append(
            f"Positions ({kind.replace('Positional', 'none')}): {formula.removeprefix('x, unchanged. ') or 'your own'}."
        )
    if isinstance(model, LSTMSeq2Seq) and model.reverse_source:
        said.append("Its encoder reads the source backwards.")
    if isinstance(model, Transformer) and max(predictor.tokenizers.target.widths) > 1:
        unit = "characters" if model.target_advances.max() > 1 else "tokens, so the two sides drift apart"
        said.append(f"A position counts {unit}.")
    said += (
        [f"It reads the line in {len(pieces):,} pieces of up to {length} bytes, each by itself."]
        if len(pieces) > 1
        else []
    )
    has_reference = pieces[0][1] is not None
    errors = "Its guess" if not predictor.protocol.decodes else "Wanted" if has_reference else None
    return {
        "about": " ".join(said),
        "errors": errors,
        "writes": predictor.protocol.decodes,
        "aligned": predictor.protocol.aligned,
        "readsSource": predictor.task.reads_source,
    }


def doubts_on(predictor: Predictor, line: str) -> Iterator[str]:
    """The page shows the model's own guesses, where `predict` would hold some back or warn of them."""
    if not predictor.protocol.decodes:
        return
    ((output,),) = predictor.decode(predictor.parse([line]), mark=True)
    if output.unreadable:
        yield "doubts its own output for this line, so the command predict would mark some of it as unreadable"
    if output.cut:
        yield "reached its limit of length before it wrote EOS"
    if predictor.tally.counts["long"]:
        yield "was trained on no line as long as this one"


def as_data(models: Mapping[str, Predictor], line: str, reference: str | None, start: int, room: int) -> Data:
    """The runs take turns to add a stretch, so that they cover the same bytes when the `room` is used up."""
    models = {name: replace(predictor, tally=Tally()) for name, predictor in models.items()}
    pieces = {name: pieces_of_line(predictor, line, reference) for name, predictor in models.items()}
    runs: dict[str, Data] = {
        name: {"name": visibly(name.encode(errors="replace")).replace("␣", " "), "stretches": []}
        | about(models[name], pieces[name])
        for name in models
    }
    waiting = {name: stretches_of(models[name], pieces[name], start) for name in models}
    reached, notes = dict.fromkeys(models, 0.0), []
    while waiting:
        name = min(waiting, key=reached.__getitem__)
        if (stretch := next(waiting[name], None)) is None:
            require(
                runs[name]["stretches"],
                f"The output of {name} ends before byte {start + 1:,}, so the page cannot start there.",
            )
            del waiting[name]
            continue
        room -= len(json.dumps(stretch, separators=(",", ":")).replace("<", "\\u003c"))
        if room < 0:
            require(
                all(run["stretches"] for run in runs.values()),
                "This model is too large for a page of 5 MB. Use its trace in Python.",
            )
            goes_on = math.ceil(stretch["positions"][0]["byte"])
            notes.append(f"The line is too long for one page. --start {goes_on} goes on from where this one ends.")
            break
        runs[name]["stretches"].append(stretch)
        reached[name] = stretch["positions"][-1]["byte"]
    notes += [f"{runs[name]['name']} {doubt}." for name in models for doubt in doubts_on(models[name], line)]
    reads_a_cipher = any(predictor.protocol.reads_a_cipher for predictor in models.values())
    held = "This page holds the line, and what the model made of it."
    return {
        "runs": list(runs.values()),
        "notes": [held + " Cipher text beside its plain text gives the key away." * reads_a_cipher, *notes],
    }

"""Brings what an earlier release stored up to date, as it is read. The rest of the package sees only today's format.

There is one step for each format, and a record passes through those that are later than its own. A step is never
changed once its format is released, so it names files and keys by their names of that time.
"""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cipherseq.config.code import code_digests, own_sources
from cipherseq.config.overrides import folder_safe, job_digest, job_name

Record = dict[str, Any]


def configs_in(record: Record, path: Path) -> list[Record]:
    if "cipherseq" in record:  # a model: its description, beside its weights
        return [record["cipherseq"]["config"]]
    if path.name == "study.json":
        return list(record["configs"].values())
    return [record] if path.name == "config.yaml" else []


# Format 1 was written by versions 0.1 and 0.2, and the second has keys that the first lacks. Format 2 began with 0.3.

BLOCK = {
    "ffn": {"_target_": "cipherseq.nn.feedforward.GELU", "_partial_": True},
    "residual": {"_target_": "cipherseq.nn.residual.PreNorm", "_partial_": True},
    "mixer": {"_target_": "cipherseq.nn.mixers.attention", "_partial_": True},
    "convolution": None,
    "qk_norm": False,
    "cache": True,
}
BLT = "cipherseq.models.blt.ByteLatentTransformer"
# For a section's path or a component's `_target_`: keys that a config may lack, with the values that mean "as before".
ADDED: dict[str, Record] = {
    "": {"init_from": None, "score_test": "all", "keep_model": True, "check_components": True},
    "trainer": {"accelerator": "auto", "precision": "32-true", "gradient_clip_val": None},
    "callbacks.decode": {"stepwise": False, "max_length": None},
    "callbacks.cost": {"sample_every": 10},
    "callbacks.checkpoint": {"keep_last": 0},
    "recipe": {
        "kv_heads": 2,
        "keys": None,
        "running_text": False,
        "input_noise": 0.0,
        "averaging": 0.0,
        "paired_init": False,
        "validation_lines": None,
        "bleu_tokenizer": "auto",
    },
    "recipe.keys": {"line_breaks": 0.0},
    "recipe.crops": {"spliced": 0.0},
    "cipherseq.models.transformer.Transformer": BLOCK,
    BLT: BLOCK | {"local_decoder": "added"},
    "cipherseq.models.tagger.Tagger": {"convolution": None},
    "cipherseq.data.generated.generated": {"scored": None},
    "cipherseq.models.lstm.LSTMSeq2Seq": {"cell": "lstm", "attends": False, "bidirectional": False},
    "cipherseq.data.files.files": dict.fromkeys(
        ("pairs", "validation_pairs", "test_pairs", "columns", "header", "delimiter", "quoted")
    ),
    "cipherseq.data.brown.brown": {"letters_only": True},
    "cipherseq.data.builtin.builtin": {"letters_only": True},
    "cipherseq.data.builtin.brown_or_builtin": {"letters_only": True},
}
CIPHER_RECIPES = ("local", "study", "reference")
# A checkpoint holds these in the optimiser's own state too, so a run that resumes still has them.
REMOVED = {"cipherseq.training.muon.Muon": ("eps", "amsgrad", "foreach")}
# The parts of the BLT that are now within its LocalDecoder.
BLT_PARTS = {
    "local_decoder": "stack",
    "unpool": "unpool",
    "byte_embedding": "embedding",
    "patch_attentions": "patch_attentions",
}


def read_as_before(data: Record) -> Record:
    """Tables gave their first two columns, however many they had, and a cell of CSV kept any space at its start."""
    files = [
        *(data.get(f"{split}pairs") for split in ("", "validation_", "test_")),
        *(data.get("test_sets") or {}).values(),
    ]
    tables = [name.lower().removesuffix(".gz") for name in files if isinstance(name, str)]
    is_csv = data.get("quoted") is None and all(name.endswith(".csv") for name in tables)
    return {"columns": data.get("columns") or [], "quoted": is_csv or data.get("quoted")} if tables else {}


def with_keys_of_format_2(node: Any, path: str = "") -> Any:
    if not isinstance(node, dict):
        return node
    kind = str(node.get("_target_", path))
    kept = {key: child for key, child in node.items() if key not in REMOVED.get(kind, ())}
    node = {key: with_keys_of_format_2(child, f"{path}.{key}".lstrip(".")) for key, child in kept.items()}
    if path == "data" and node:  # an export may have none
        node["keep_repeats"] = True
        node |= read_as_before(node)
    with suppress(LookupError, TypeError):  # what is damaged is named when it is parsed
        if path == "" and node["tokenizer"]["source_size"] and node["recipe"]["name"] in CIPHER_RECIPES:
            node["tokenizer"]["source_unit"] = None  # cipher text was split into words, as text is
    return node | {key: value for key, value in ADDED.get(kind, {}).items() if key not in node}


def recorded_verdicts(folder: Path, steps: list[int]) -> list[Record]:
    """Those of a study in an atlas stand in the folder above, among those of the other corpora."""
    in_atlas = not (folder / "verdicts.json").exists()
    path = (folder.absolute().parent if in_atlas else folder) / "verdicts.json"
    finished = next(folder.glob("runs/*/metrics.json"), None)
    if not finished or not path.exists():
        return []
    stored = json.loads(path.read_bytes())
    corpus = json.loads(finished.read_bytes())["corpus"]["name"] if in_atlas else None
    main, further = (
        [row for row in stored.get(part, []) if not in_atlas or row.get("corpus") == corpus]
        for part in ("comparisons", "test_sets")
    )
    rows = [row | {"loss_ratio": row["ratio"], "steps": steps[0] or None} for row in main + further]
    return rows if len(main) == len(steps) - 1 else []


def with_one_local_decoder(weights: Record) -> Record:
    """The BLT's parameters have kept their order, so the optimiser's state needs no change."""
    pattern = rf"^(model\.)?({'|'.join(BLT_PARTS)})\."
    if not any(re.match(r"(model\.)?unpool\.", name) for name in weights):
        return weights
    return {
        re.sub(pattern, lambda found: f"{found[1] or ''}local_decoder.{BLT_PARTS[found[2]]}.", name): value
        for name, value in weights.items()
    }


def averaged_by_lightning(averages: Record, trained: list[Any], step: int) -> Record:
    """The weights that go on training were a list: the parameters in their order, and a tied one only once."""
    import torch

    waiting, own = list(trained), {}
    for average in averages.values():
        if average.data_ptr() not in own:
            fits = waiting and (average.shape, average.dtype) == (waiting[0].shape, waiting[0].dtype)
            own[average.data_ptr()] = waiting.pop(0) if fits else average  # or else it is a buffer
    current = {name: own[average.data_ptr()] for name, average in averages.items()}
    return {"current_model_state": current, "averaging_state": {"n_averaged": torch.tensor(step)}}


def to_format_2(record: Record, path: Path) -> None:
    for config in configs_in(record, path):
        config.update(with_keys_of_format_2(config))
    if path.name == "study.json":  # it had one budget, and judged by another rule
        steps = [config["trainer"]["max_steps"] or 0 for config in record["configs"].values()]
        record |= {"budgets": [1.0], "steps": steps, "recorded": recorded_verdicts(path.parent, steps)}
    if path.name == "metrics.json" and record["protocol"].get("aligned") is None:
        record["protocol"]["aligned"] = False  # only a description's is ever used
    if "cipherseq" in record:
        protocol, recipe = record["cipherseq"]["protocol"], record["cipherseq"]["config"]["recipe"]
        if protocol.get("aligned") is None:
            # Aligned pairs got a ratio of exactly 1. Other text can have it by chance, but was never cropped.
            cut_alike = protocol["source_format"] != "text" or recipe["crops"] or recipe["piece_length"]
            protocol["aligned"] = protocol["length_ratio"] == 1 and bool(cut_alike)
        record["state_dict"] = with_one_local_decoder(record.get("state_dict", {}))
        record["curves"] = {"norms": []} | record.get("curves", {})
        if averaging := record.get("callbacks", {}).get("WeightAveraging"):
            record |= averaged_by_lightning(record["state_dict"], averaging.pop("weights"), record["global_step"])
            averaging["latest_update_step"] = record["global_step"]


# Format 3 began with version 0.4.


def component(target: str) -> Record:
    return {"_target_": target, "_partial_": True}


def digests_of_meaning(config: Record) -> dict[str, str]:
    """They were of the bytes of the user's modules. Only while those bytes are at hand can they be made anew."""
    texts = {name: b"\0".join(sources).replace(b"\r\n", b"\n") for name, sources in own_sources(config).items()}
    ours = {name: hashlib.sha256(text).hexdigest()[:8] for name, text in texts.items()}
    notebook = {name: digest for name, digest in config["code"].items() if name == "__main__"}
    return code_digests(config) | notebook if (ours | notebook).items() >= config["code"].items() else config["code"]


def recorded_ladders(study: Record, folder: Path) -> list[Record]:
    """Those of a study across a setting stand in the folder above."""
    path = (folder.absolute().parent if study.get("across") else folder) / "verdicts.json"
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    main, further = (
        [row for row in stored.get(part, []) if row.get("across") == study.get("across")]
        for part in ("comparisons", "test_sets")
    )
    if [len(row.get("budgets", [])) for row in main] != [len(study["budgets"])] * (len(study["steps"]) - 1):
        return []
    for found in (found for row in main for found in row["budgets"] if found["metric"] == "steps"):
        found |= {
            "steps_ratio": found["ratio"],
            "time_ratio": found["step_cost"] and found["ratio"] * found["step_cost"],
        }
    return main + further


def to_format_3(record: Record, path: Path) -> None:
    if path.name == "study.json":  # it judged by another rule
        record |= {"cost": "steps", "recorded": record.get("recorded") or recorded_ladders(record, path.parent)}
    record.get("curves", {})["terms"] = {}
    if protocol := record.get("cipherseq", record).get("protocol"):
        protocol["decodes"] = not (protocol.get("running_text") or protocol.get("scored"))
    for config in configs_in(record, path):
        config.pop("size", None)  # it could only be a key of the user's own
        model, data = config["model"], config["data"]
        if "residual" in model and model["_target_"].startswith("cipherseq.models."):
            model["stack"] = component("cipherseq.nn.stack.Stack")
        config["recipe"]["objective"] = component("cipherseq.training.objectives.cross_entropy")
        if model["_target_"] == "cipherseq.models.decoder.Decoder":
            model |= {"ngram_sizes": [], "ngram_buckets": 4096, "ngram_dropout": 0.0}
        if data and not data.get("keep_repeats"):  # an export may have none
            data["drop_repeats"] = True  # it was split line by line, and training lost what was held out
        ours = data if data.get("_target_") == "cipherseq.data.files.files" else {"test_sets": data.get("test_sets")}
        if read_as_before(ours):  # the first two columns whatever their names said, and a list item by item
            data |= {"columns": data.get("columns") or [], "by_item": True}
        elif config["recipe"]["running_text"] and ours.get("target") and not ours["source"]:
            data["columns"] = []  # its lines as they stood, however long they were, and whatever they held
        if config.get("code"):
            config["code"] = digests_of_meaning(config)


STEPS: dict[int, Callable[[Record, Path], None]] = {2: to_format_2, 3: to_format_3}
FORMAT = max(STEPS)


def upgrade(record: Record, path: Path) -> Record:
    """In place. The record is that of the file at `path`, or else a model in the layout of a checkpoint."""
    model = {"cipherseq": record} if path.name == "config.json" and "cipherseq" not in record else record
    versioned = model.get("cipherseq", model)
    for version, step in STEPS.items():
        if versioned["format"] < version:
            with suppress(LookupError, TypeError, AttributeError):  # what is damaged is named when it is parsed
                step(model, path)
            versioned["format"] = version
    return record


# What earlier versions left in a folder, without a record that says so.


def job_folders(sweep: Path, overrides: list[str]) -> list[Path]:
    """Versions 0.1 and 0.2 named a sweep's job after all its overrides, and each shortened that in its own way."""
    first = f"{folder_safe(','.join(sorted(overrides)))[:110]}-{job_digest(overrides)}"
    return [sweep / job_name(overrides), sweep / first]


def unrecorded_report(folder: Path, names: list[str]) -> tuple[str | None, list[str]]:
    """The command that wrote a report before format 2, and which of these files are its own.

    Such a report is known by its page's title, and wrote each table and each plot in two forms.
    """
    page, verdicts, own = folder / "report.html", folder / "verdicts.json", []
    if page.is_file() and b"<title>cipherseq report</title>" in page.read_bytes():
        other = {".csv": ".tex", ".tex": ".csv", ".png": ".pdf", ".pdf": ".png", ".html": ".md", ".md": ".html"}
        own = [page.name, *(name for name in names if Path(name).stem + other.get(Path(name).suffix, "") in names)]
    if verdicts.is_file() and re.match(rb'{\s*"format": \d+,\s*"comparisons"', verdicts.read_bytes()):
        own.append(verdicts.name)
    if (folder / "study.json").exists():
        return "study", own
    return ("atlas" if any(folder.glob("*/study.json")) else "report") if own else None, own

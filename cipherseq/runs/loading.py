"""Opens a run folder, a checkpoint or an export. Nothing in them is ever run as code."""

import pickle
import warnings
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from cipherseq.config.components import check_trusted
from cipherseq.config.labels import MACHINE, difference, settings_of, shown
from cipherseq.config.schema import Config
from cipherseq.data.corpus import Corpus
from cipherseq.edits import check_imported_as_saved, edits
from cipherseq.errors import CipherseqError, require
from cipherseq.inference.predictor import Predictor
from cipherseq.limits import MAX_KEY_BYTES
from cipherseq.models.ensemble import Ensemble
from cipherseq.runs import migrations, records
from cipherseq.runs.build import build_model, own_tokenizer
from cipherseq.runs.corpora import build_corpus, has_a_pipe
from cipherseq.runs.english import familiarity_of
from cipherseq.runs.folder import Description, read_config
from cipherseq.tasks import Task, task_for
from cipherseq.tokenizers.pair import TokenizerPair


@dataclass(frozen=True)
class Stored:
    """A model as a checkpoint or an export holds it."""

    path: Path
    description: Description
    weights: dict[str, Tensor]

    def with_longest_key(self, longest: int | None) -> "Stored":
        """The pooling over periods has no weights, so a trained tagger can weigh longer keys too."""
        if longest is None:
            return self
        config = self.description.config
        lengths, keys = config.model.get("key_lengths"), config.recipe.keys
        if not (lengths and keys):
            raise CipherseqError(f"{self.path} is no tagger of recipe=unknown_key, so it takes no longest key.")
        require(
            keys.shortest <= longest <= MAX_KEY_BYTES, f"The longest key is from {keys.shortest} to {MAX_KEY_BYTES}."
        )
        model, keys = config.model | {"key_lengths": [lengths[0], longest]}, keys.changed(longest=longest)
        config = config.changed(model=model, recipe=config.recipe.changed(keys=keys))
        protocol = self.description.protocol.changed(longest_key=longest)
        return replace(self, description=self.description.changed(config=config, protocol=protocol))


def load_checkpoint(path: Path) -> dict[str, Any]:
    """All that Lightning saved, in today's format."""
    with path.open("rb") as file:
        start = file.read(4)
    require(b"PK\x03\x04".startswith(start), f"{path} is not a cipherseq checkpoint: it is another kind of file.")
    require(zipfile.is_zipfile(path), f"{path} is truncated. Copy it again, or use the run's other checkpoint.")
    try:
        with zipfile.ZipFile(path) as archive:  # torch does not verify the checksums
            require(archive.testzip() is None, f"{path} is damaged: its checksum is wrong.")
        with warnings.catch_warnings(action="ignore"):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except zipfile.BadZipFile as error:
        raise CipherseqError(f"{path} is damaged: {error}.") from error
    except (pickle.UnpicklingError, RuntimeError) as error:
        raise CipherseqError(
            f"{path} is not a cipherseq checkpoint: it holds more than plain data, so it was not opened."
        ) from error
    require(
        isinstance(checkpoint, dict) and "cipherseq" in checkpoint,
        f"{path} is not a cipherseq checkpoint: another program wrote it.",
    )
    records.check_format(checkpoint["cipherseq"], path)
    return migrations.upgrade(checkpoint, path)


def read_checkpoint(path: Path) -> Stored:
    checkpoint = load_checkpoint(path)
    description = Description.parse(checkpoint["cipherseq"], path)
    weights = {name.removeprefix("model."): tensor for name, tensor in checkpoint.get("state_dict", {}).items()}
    return Stored(path, description, weights)


def begun_as(config: Config, folder: Path) -> Description | None:
    """What the folder's last checkpoint says of its run, if it has one. Both checkpoints must be of this config."""
    stored = list(map(read_checkpoint, records.checkpoints_in(folder)))
    for checkpoint in stored:
        changed = difference(config, checkpoint.description.config, on_any_machine=True)
        require(
            not changed,
            f"Cannot resume {folder}: {checkpoint.path.name} was trained with {changed}, and {records.CONFIG} now says "
            "otherwise. A run's settings cannot change. Undo the edit, or start a new run.",
        )
    return stored[0].description if stored else None


def with_its_moves(config: Config, earlier: Description, folder: Path) -> Config:
    """Of a run that resumes: it records what it has changed about its machine."""
    ours, theirs = settings_of(config), settings_of(earlier.config)
    moves = earlier.config.earlier_machines
    if changed := [f"{key}={shown(theirs[key])}" for key in MACHINE if ours[key] != theirs[key]]:
        step = load_checkpoint(records.checkpoints_in(folder)[0])["global_step"]
        moves = [*moves, f"{' '.join(changed)} up to step {step}"]
    return config.changed(earlier_machines=moves)


def read_export(folder: Path) -> Stored:
    tokenizers = records.read_record(folder / records.EXPORT_TOKENIZERS)
    tokenizers.pop("format")
    config, weights = folder / records.EXPORT_CONFIG, folder / records.EXPORT_WEIGHTS
    record = records.read_as_written(config) | {"tokenizers": tokenizers}
    recorded = record.pop("sha256", None)  # an export before format 3 has none
    try:
        model = migrations.upgrade({"cipherseq": record, "state_dict": safetensors.torch.load_file(weights)}, config)
    except (safetensors.SafetensorError, OSError) as error:
        raise CipherseqError(f"{weights} is missing, truncated or damaged: {error}") from error
    if recorded is not None:
        require(isinstance(recorded, dict), f"{config} is damaged: sha256 must hold a checksum for each file.")
        for name, checksum in records.export_checksums(folder).items():
            require(
                recorded.get(name) == checksum,
                f"{folder / name} is damaged: its checksum is not the one in {config.name}. Copy the export again.",
            )
    return Stored(folder, Description.parse(model["cipherseq"], config), model["state_dict"])


def read_stored(run: str | PathLike[str]) -> Stored:
    path = Path(run).expanduser()
    require(path.exists(), f"{path} does not exist. Give a run folder, a checkpoint or an exported folder.")
    if path.is_dir():
        if (path / records.EXPORT_CONFIG).exists():
            return read_export(path)
        found = [path / name for name in (records.BEST, records.LAST) if (path / name).is_file()]
        dropped = not found and records.is_finished(path) and not read_config(path).keep_model
        require(not dropped, f"{path} kept only its scores (keep_model=false). A study keeps its first seeds' models.")
        require(found, f"{path} holds no model: neither {records.BEST} nor an export's {records.EXPORT_CONFIG}.")
        path = found[0]
    return read_checkpoint(path)


READ_THE_WEIGHTS = ("nn/", "models/", "patching/", "tokenizers/")
DOWNLOADED = ("cipherseq.data.brown.brown", "cipherseq.data.multi30k.multi30k")


def task_of(description: Description, trust_code: bool) -> Task:
    recipe, protocol = description.config.recipe, description.protocol
    check_trusted(recipe.task, "This model's task", trust_code)
    return task_for(recipe, protocol.source_format, protocol.scored).knowing(protocol, familiarity_of(description))


def to_predictor(stored: Stored, trust_code: bool) -> Predictor:
    description = stored.description
    for file, digest in description.config.edits.items():
        require(
            trust_code or not file.startswith(READ_THE_WEIGHTS) or edits().get(file) == digest,
            f"{stored.path} was trained with an edit to cipherseq/{file} that is not there now, so its weights may "
            "mean something else. Restore the edit, or pass --trust-code to use the code as it is.",
        )
    check_imported_as_saved()
    try:
        check_trusted(description.config.model_dump(include={"model", "tokenizer"}), stored.path, trust_code)
        tokenizers = TokenizerPair.from_data(description.tokenizers, own_tokenizer(description.config.tokenizer))
        with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's random numbers
            model = build_model(description.config.model, tokenizers)
        model.load_state_dict(stored.weights)
        return Predictor(model.eval(), tokenizers, task_of(description, trust_code))
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise CipherseqError(
            f"{stored.path} is damaged: its config, tokenizers and weights do not agree ({error!r})."
        ) from error


def check_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise CipherseqError(f"The device {name!r} is not available: {str(error).splitlines()[0]}") from error


def join(members: Sequence[Stored], device: str, trust_code: bool) -> Predictor:
    """One predictor from one stored model or from an ensemble of them."""
    require(members, "Name at least one run.")
    first, *others = predictors = [to_predictor(member, trust_code) for member in members]
    for member, other in zip(members[1:], others, strict=True):
        names = f"{members[0].path} and {member.path} cannot form an ensemble"
        require(
            other.tokenizers.to_data() == first.tokenizers.to_data(),
            f"{names}: their vocabularies differ. Train the members on the same data with the same tokenizer.",
        )
        require(
            len({(type(p.task), p.protocol.scored) for p in (first, other)}) == 1,
            f"{names}: they have learnt different kinds of task.",
        )
        require(
            other.protocol.piece_length == first.protocol.piece_length,
            f"{names}: they read lines differently. Train them with one recipe.piece_length.",
        )
    if others:
        protocol = first.protocol.changed(
            length_ratio=max(p.protocol.length_ratio for p in predictors),
            longer_limits=dict(sorted(one for p in predictors for one in p.protocol.longer_limits.items())),
            longest_key=max(p.protocol.longest_key or 0 for p in predictors) or None,
            aligned=all(p.protocol.aligned for p in predictors),
        )
        task = first.task.knowing(protocol, next(filter(None, (p.task.familiarity for p in predictors)), None))
        first = Predictor(Ensemble([p.model for p in predictors]).eval(), first.tokenizers, task)
    first.model.to(check_device(device))
    return first


def corpus_of(
    members: Sequence[Stored],
    trust_code: bool,
    uncut: bool = False,
    download: bool = True,
    longest_key: int | None = None,
) -> Corpus:
    """The corpus that these models were trained on, read again and checked against their fingerprint."""
    first = members[0]
    config = first.description.config
    require(
        config.data,
        f"{first.path} was exported without its data settings, which --with-data keeps. Pass --source and --target, "
        "or --pairs.",
    )
    check_trusted([config.data, config.recipe.task], first.path, trust_code)
    # Someone else's file must not choose where this machine connects to, so downloads use our own address.
    data = {key: value for key, value in config.data.items() if key != "url"}
    if data.get("_target_") in DOWNLOADED and not download:
        data["url"] = ""  # which fails at once
    config, form = config.changed(data=data), first.description.protocol.source_format
    corpus = build_corpus(config, form)
    for member in members:
        require(
            member.description.corpus.fingerprint == corpus.fingerprint,
            f"The data is not what {member.path} was trained on (the fingerprint differs). Pass --source and --target.",
        )
    recipe = first.with_longest_key(longest_key).description.config.recipe
    if uncut:
        recipe = recipe.changed(cut_at=None, keys=recipe.keys and recipe.keys.changed(test_length=None))
    return (
        corpus if recipe == config.recipe else build_corpus(config.changed(recipe=recipe), form, split_as=config.recipe)
    )


def corpus_on_this_machine(stored: Stored, trust_code: bool) -> Corpus:
    """For a look at what a model was trained on, which must wait neither for a pipe nor for a download."""
    require(not has_a_pipe(stored.description.config), "A pipe cannot be read again.")
    return corpus_of([stored], trust_code, download=False)

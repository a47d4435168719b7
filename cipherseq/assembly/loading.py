"""Opens a run folder, a checkpoint or an export. Nothing in them is ever run as code."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import torch

from cipherseq.assembly.build import build_model
from cipherseq.assembly.corpora import build_corpus
from cipherseq.config.components import check_trusted
from cipherseq.data.corpus import Corpus
from cipherseq.data.familiarity import Familiarity
from cipherseq.errors import CipherseqError, require
from cipherseq.inference.predictor import Predictor
from cipherseq.models.ensemble import Ensemble
from cipherseq.store.checkpoints import Stored
from cipherseq.store.models import read_stored
from cipherseq.tokenizers.pair import TokenizerPair

DOWNLOADED = ("cipherseq.data.brown.brown", "cipherseq.data.multi30k.multi30k")


def to_predictor(stored: Stored, trust_code: bool) -> Predictor:
    description = stored.description
    try:
        check_trusted(description.config.model, stored.path, trust_code)
        tokenizers = TokenizerPair.from_data(description.tokenizers)
        with torch.random.fork_rng(devices=[]):  # loading must not disturb the caller's random numbers
            model = build_model(description.config.model, tokenizers)
        model.load_state_dict(stored.weights)
        familiarity = Familiarity(**description.familiarity.known()) if description.familiarity else None
        return Predictor(model.eval(), tokenizers, description.line_protocol(), familiarity)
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
            bool(other.protocol.longest_key) == bool(first.protocol.longest_key),
            f"{names}: only one of them was trained on random keys.",
        )
        require(
            len({(p.protocol.piece_length, p.protocol.source_format == "text") for p in (first, other)}) == 1,
            f"{names}: they read lines differently. Train them on one kind of source with one recipe.piece_length.",
        )
    if others:
        protocol = replace(
            first.protocol,
            length_ratio=max(p.protocol.length_ratio for p in predictors),
            longest_key=max(p.protocol.longest_key or 0 for p in predictors) or None,
            aligned=all(p.protocol.aligned for p in predictors),
        )
        familiarity = next((p.familiarity for p in predictors if p.familiarity), None)
        first = Predictor(Ensemble([p.model for p in predictors]).eval(), first.tokenizers, protocol, familiarity)
    first.model.to(check_device(device))
    return first


def load_predictor(runs: Sequence[str | PathLike[str]], device: str = "cpu", trust_code: bool = False) -> Predictor:
    return join([read_stored(run) for run in runs], device, trust_code)


def corpus_of(members: Sequence[Stored], trust_code: bool, uncut: bool = False, download: bool = True) -> Corpus:
    """The corpus that these models were trained on, read again and checked against their fingerprint."""
    first = members[0]
    config = first.description.config
    require(
        config.data,
        f"{first.path} was exported without its data settings, which --with-data keeps. Pass --source and --target, "
        "or --pairs.",
    )
    check_trusted(config.data, first.path, trust_code)
    # Someone else's file must not choose where this machine connects to, so downloads use our own address.
    data = {key: value for key, value in config.data.items() if key != "url"}
    if data.get("_target_") in DOWNLOADED and not download:
        data["url"] = ""  # which fails at once
    config, form = config.model_copy(update={"data": data}), first.description.protocol.source_format
    corpus = build_corpus(config, form)
    for member in members:
        require(
            member.description.corpus.fingerprint == corpus.fingerprint,
            f"The data is not what {member.path} was trained on (the fingerprint differs). Pass --source and --target.",
        )
    keys = config.recipe.keys
    if uncut and (config.recipe.cut_at or (keys and keys.test_length)):
        whole = {"cut_at": None, "keys": keys and keys.model_copy(update={"test_length": None})}
        return build_corpus(config.model_copy(update={"recipe": config.recipe.model_copy(update=whole)}), form)
    return corpus

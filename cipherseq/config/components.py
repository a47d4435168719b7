"""Builds the `_target_` nodes of a config, and tells our own code from the user's."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from difflib import get_close_matches
from functools import partial
from pkgutil import resolve_name
from typing import Any

from cipherseq.errors import CipherseqError, require
from cipherseq.nn.parts import Parts

# Whole names, because a prefix would admit anything that one of our modules happens to import.
# Stored runs contain these names: if a component moves, add a step to runs/migrations.py.
OWN_TARGETS = {
    "cipherseq.data.brown.brown",
    "cipherseq.data.builtin.brown_or_builtin",
    "cipherseq.data.builtin.builtin",
    "cipherseq.data.files.files",
    "cipherseq.data.generated.generated",
    "cipherseq.data.multi30k.multi30k",
    "cipherseq.data.tasks.commonest_unused_value",
    "cipherseq.data.tasks.commonest_value",
    "cipherseq.data.tasks.copy",
    "cipherseq.data.tasks.mqar",
    "cipherseq.data.tasks.recall",
    "cipherseq.data.tasks.reverse",
    "cipherseq.data.tasks.shuffled",
    "cipherseq.models.blt.ByteLatentTransformer",
    "cipherseq.models.decoder.Decoder",
    "cipherseq.models.hnet.HNet",
    "cipherseq.models.lstm.LSTMSeq2Seq",
    "cipherseq.models.tagger.Tagger",
    "cipherseq.models.transducer.Transducer",
    "cipherseq.models.transformer.Transformer",
    "cipherseq.nn.attention.GroupedQueryAttention",
    "cipherseq.nn.attention.MultiHeadAttention",
    "cipherseq.nn.delta.GatedDeltaRule",
    "cipherseq.nn.feedforward.GELU",
    "cipherseq.nn.feedforward.ReLU",
    "cipherseq.nn.feedforward.SquaredReLU",
    "cipherseq.nn.feedforward.SwiGLU",
    "cipherseq.nn.mixers.attention",
    "cipherseq.nn.mixers.hybrid",
    "cipherseq.nn.norm.LayerNorm",
    "cipherseq.nn.norm.RMSNorm",
    "cipherseq.nn.positional.Positional",
    "cipherseq.nn.positional.RoPE",
    "cipherseq.nn.positional.Sinusoidal",
    "cipherseq.nn.relative.ALiBi",
    "cipherseq.nn.relative.T5Bias",
    "cipherseq.nn.residual.PostNorm",
    "cipherseq.nn.residual.PreNorm",
    "cipherseq.nn.stack.Stack",
    "cipherseq.patching.entropy.EntropyPatcher",
    "cipherseq.patching.patcher.FixedPatcher",
    "cipherseq.patching.patcher.SpacePatcher",
    "cipherseq.training.loggers.weights_and_biases",
    "cipherseq.training.muon.Muon",
    "cipherseq.training.objectives.cross_entropy",
    "cipherseq.training.objectives.r_drop",
    "cipherseq.training.schedules.halving",
    "cipherseq.training.schedules.trapezoid",
    "cipherseq.training.schedules.warmup_cosine",
    "torch.optim.AdamW",
    "torch.optim.SGD",
}


def is_component(node: Any) -> bool:
    return isinstance(node, dict) and "_target_" in node


def nearest(key: str, real: Iterable[str]) -> str:
    """The real key that is spelt most like `key`. One with the same last part, in another section, comes first."""
    real = list(real)
    same_name = [other for other in real if other.rpartition(".")[2] == key.rpartition(".")[2]]
    return get_close_matches(key, same_name or real, 1, 0)[0]


def misspelling(target: Callable[..., Any], keys: Iterable[str]) -> str:
    """A sentence on the first of these keys that `target` does not take, if there is one."""
    real = list(inspect.signature(target).parameters)
    real += [field.name for field in fields(Parts)] if "parts" in real else []
    unknown = [key for key in keys if key not in real]
    return f" The nearest real key to {unknown[0]} is {nearest(unknown[0], real)}." if unknown and real else ""


def targets_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if "_target_" in node:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from targets_in(child)


def foreign_targets(node: Any) -> list[str]:
    return sorted(set(targets_in(node)) - OWN_TARGETS)


def check_trusted(node: Any, origin: object, trust_code: bool) -> None:
    foreign = foreign_targets(node)
    require(
        trust_code or not foreign,
        f"{origin} names code from outside cipherseq: {', '.join(foreign)}. If you trust it, pass --trust-code "
        "(trust_code=true when resuming, trust_code=True in Python).",
    )


def imported(name: str) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise CipherseqError(f"Cannot import {name}: {error}. Is its package installed?") from error


def instantiate(node: Any, *args: Any, **extra: Any) -> Any:
    """Hydra's `_target_` and `_partial_` on plain data. Unlike Hydra's own, it never evaluates `${...}`."""
    if not isinstance(node, dict):
        return node
    settings = {key: instantiate(value) for key, value in node.items() if key not in ("_target_", "_partial_")} | extra
    if "_target_" not in node:
        return settings
    target = imported(node["_target_"])
    try:
        signature = inspect.signature(target)
        (signature.bind_partial if node.get("_partial_") else signature.bind)(*args, **settings)
    except TypeError as error:
        advice = misspelling(target, settings) if callable(target) else ""
        raise CipherseqError(f"The settings of {node['_target_']} do not fit it: {error}.{advice}") from error
    return partial(target, *args, **settings) if node.get("_partial_") else target(*args, **settings)

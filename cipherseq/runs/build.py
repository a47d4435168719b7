"""From a config to its model, for a new run and for a stored one."""

from dataclasses import fields
from inspect import signature
from typing import Any

import torch

from cipherseq.config.components import imported, instantiate, is_component
from cipherseq.config.schema import ModelSettings, TokenizerSettings
from cipherseq.errors import CipherseqError, require
from cipherseq.inference.soundness import check_model
from cipherseq.kernels import fuse
from cipherseq.models.base import Model
from cipherseq.nn.parts import Parts
from cipherseq.nn.stack import Stack
from cipherseq.tokenizers.base import Tokenizer
from cipherseq.tokenizers.bytes import ByteTokenizer
from cipherseq.tokenizers.pair import OWN, TokenizerPair


def own_tokenizer(settings: TokenizerSettings) -> type[Tokenizer] | None:
    """The user's class, if the config names one."""
    if settings.kind != OWN:
        return None
    name = (settings.model_extra or {}).get("_target_")
    found = imported(name) if name else None
    require(
        isinstance(found, type) and issubclass(found, Tokenizer),
        "tokenizer._target_ must name a subclass of cipherseq.tokenizers.base.Tokenizer.",
    )
    return found


def with_parts(settings: dict[str, Any]) -> dict[str, Any]:
    """A model's settings, with those of its blocks gathered into one argument."""
    of_parts = {field.name for field in fields(Parts)}
    given: dict[str, Any] = {"stack": Stack} | {key: instantiate(settings[key]) for key in of_parts & settings.keys()}
    try:
        parts = Parts(**given)
    except TypeError as error:
        raise CipherseqError(f"{error}. A model that takes `parts` needs `defaults: [parts, _self_]`.") from error
    return {key: value for key, value in settings.items() if key not in of_parts} | {"parts": parts}


def takes_parts(kind: Any) -> bool:
    return any("parts" in signature(base.__init__).parameters for base in getattr(kind, "__mro__", ()))


def build_model(node: ModelSettings, tokenizers: TokenizerPair) -> Model:
    settings = {key: value for key, value in node.items() if key not in ("fused", "cache")}
    require(is_component(node), "The model's file names no `_target_`. Choose one such as model=transformer.")
    settings = with_parts(settings) if takes_parts(imported(node["_target_"])) else settings
    model: Model = instantiate(settings, tokenizers.source.widths, tokenizers.target.widths)
    require(
        not model.needs_bytes or type(tokenizers.source) is type(tokenizers.target) is ByteTokenizer,
        "The BLT and the tagger read bytes on both sides. Use tokenizer=bytes.",
    )
    model.caches = model.caches and node.get("cache", True)
    return fuse(model) if node.get("fused", True) else model


def check_components(
    node: ModelSettings, tokenizers: TokenizerPair, fitted: Model | None = None, advice: str = ""
) -> None:
    """Checks a second model of these settings, with the weights and the patch tables of a `fitted` one."""
    with torch.random.fork_rng(devices=[]):
        second = build_model(node, tokenizers)
    if fitted:
        second.load_state_dict(fitted.state_dict())
    check_model(second, tokenizers, advice)

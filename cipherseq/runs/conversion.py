"""Converts a transformer for CTranslate2, an engine whose beam search is faster than ours."""

from pathlib import Path
from typing import Any

import torch
from torch import nn

from cipherseq.config.labels import settings_of, shown
from cipherseq.edits import edits
from cipherseq.errors import CipherseqError, require
from cipherseq.markers import BOS, EOS, UNK
from cipherseq.nn.feedforward import GELU, ReLU, SwiGLU
from cipherseq.nn.norm import RMSNorm
from cipherseq.runs.folder import Description
from cipherseq.runs.loading import Stored, to_predictor
from cipherseq.tasks.protocol import SPARE_STEPS
from cipherseq.values import GROUPS

FOLDER = "ctranslate2"
POSITIONS = 2_048  # the most tokens on either side, since it looks its sinusoids up in a table
LOADABLE: dict[str, tuple[Any, ...]] = {
    "model": ("transformer",),
    "model.positional": ("sinusoidal",),
    "model.attention": ("mha",),
    "model.norm": ("layernorm", "rmsnorm"),
    "model.ffn": ("gelu", "relu", "swiglu"),
    "model.residual": ("pre", "post"),
    "model.mixer": ("attention",),
    "model.convolution": (None,),
    "model.qk_norm": (False,),
    "model.window": (None,),
    "tokenizer.kind": ("bytes", "bpe", "words"),
}
EXAMPLE = """
## With CTranslate2

Run this in the exported folder. Each token is its id, as text. A source is bytes, so decode any bits or hex first.
Nothing here marks what the model cannot read, or an output that is cut at the length limit.

```python
import json
import math

import ctranslate2
from cipherseq.tokenizers.pair import TokenizerPair  # this needs no torch

with open("tokenizers.json") as file:
    tokenizers = TokenizerPair.from_data(json.load(file))
translator = ctranslate2.Translator("{folder}")


def translate(source: bytes, beam: int = 1) -> bytes:
    size = {size}
    pieces = [source[start : start + size] for start in range(0, len(source), size)]
    longer_limits = {longer}  # by the length of a source
    limits = [longer_limits.get(str(len(piece)), math.ceil({ratio} * (len(piece) + {spare}))) for piece in pieces]
    results = translator.translate_batch(
        [list(map(str, tokenizers.source_ids(piece))) for piece in pieces],
        beam_size=beam,
        max_input_length=0,
        min_decoding_length=0,
        max_decoding_length=min({positions}, max(limits, default=1)),
        suppress_sequences=[["0"], ["1"]],  # PAD and BOS
    )
    return b"".join(tokenizers.target.decode(map(int, result.hypotheses[0])) for result in results)
```
"""


def check_loadable(description: Description) -> None:
    settings = settings_of(description.config)
    for key, allowed in LOADABLE.items():
        name = key.replace(".", "/") if key in GROUPS else key.removesuffix(".kind")
        require(
            settings.get(key) in allowed,
            f"CTranslate2 cannot load a model with {name}={shown(settings.get(key))}. It needs "
            f"{' or '.join(map(shown, allowed))}.",
        )
    require(
        settings["model.position_unit"] == "token" or set(description.config.tokenizer.sides) == {"bytes"},
        "CTranslate2 counts positions in tokens, and this model has model.position_unit=character.",
    )
    edited = [file for file in description.config.edits | edits() if file.startswith(("nn/", "models/"))]
    require(not edited, f"CTranslate2 has formulas of its own, so it would ignore the edit to {', '.join(edited)}.")
    require(description.protocol.decodes, "CTranslate2 decodes whole targets, which this model has not learnt.")


def copy_weights(spec: Any, *layers: nn.Module) -> None:
    """Several layers are stacked, as CTranslate2 fuses projections."""
    names = ("gamma", "beta") if hasattr(spec, "gamma") else ("weight", "bias")
    for theirs, ours in zip(names, ("weight", "bias"), strict=True):
        if hasattr(layers[0], ours):
            setattr(spec, theirs, torch.cat([getattr(layer, ours) for layer in layers]).detach().numpy())


def copy_block(layer: Any, block: Any) -> None:
    own, feedforward = block.self_attention, block.feedforward
    copy_weights(layer.self_attention.layer_norm, block.self_norm)
    copy_weights(layer.self_attention.linear[0], own.query, own.key, own.value)
    copy_weights(layer.self_attention.linear[1], own.output)
    if cross := getattr(block, "cross_attention", None):
        copy_weights(layer.attention.layer_norm, block.cross_norm)
        copy_weights(layer.attention.linear[0], cross.query)
        copy_weights(layer.attention.linear[1], cross.key, cross.value)
        copy_weights(layer.attention.linear[2], cross.output)
    copy_weights(layer.ffn.layer_norm, block.feedforward_norm)
    if isinstance(feedforward, SwiGLU):
        copy_weights(layer.ffn.linear_0_noact, feedforward.expand)
    copy_weights(layer.ffn.linear_0, getattr(feedforward, "gate", feedforward.expand))
    copy_weights(layer.ffn.linear_1, feedforward.contract)


def save_for_ctranslate2(model: Any, folder: Path) -> None:
    try:
        from ctranslate2.specs import Activation, TransformerSpec
    except ImportError as error:
        raise CipherseqError(f"This format needs its library: pip install ctranslate2 ({error})") from error

    first, layers = model.encoder.blocks[0], (len(model.encoder.blocks), len(model.decoder.blocks))
    activations = {GELU: Activation.GELU, ReLU: Activation.RELU, SwiGLU: Activation.SWISH}
    spec = TransformerSpec.from_config(
        layers,
        model.encoder.positional.heads,
        pre_norm=first.feedforward_residual.final_norm,
        activation=activations[type(first.feedforward)],
        ffn_glu=isinstance(first.feedforward, SwiGLU),
        rms_norm=isinstance(first.self_norm, RMSNorm),
    )
    spec.encoder.embeddings[0].weight = model.source_embedding.weight.detach().numpy()
    spec.decoder.embeddings.weight = model.target_embedding.weight.detach().numpy()
    copy_weights(spec.decoder.projection, model.head)
    for theirs, ours in ((spec.encoder, model.encoder), (spec.decoder, model.decoder)):
        theirs.position_encodings.encodings = ours.positional.add(torch.zeros(()), torch.arange(POSITIONS)).numpy()
        if first.feedforward_residual.final_norm:
            copy_weights(theirs.layer_norm, ours.norm)
        for layer, block in zip(theirs.layer, ours.blocks, strict=True):
            copy_block(layer, block)
    spec.register_source_vocabulary([str(token) for token in range(len(model.source_advances))])
    spec.register_target_vocabulary([str(token) for token in range(len(model.target_advances))])
    config = spec.config
    config.bos_token = config.decoder_start_token = str(BOS)
    config.eos_token, config.unk_token, config.layer_norm_epsilon = str(EOS), str(UNK), first.self_norm.eps
    spec.validate()
    spec.optimize("float32")
    folder.mkdir(parents=True, exist_ok=True)
    spec.save(str(folder))


def convert(stored: Stored, export: Path) -> str:
    """Adds CTranslate2's folder to an export, and returns the example for its card."""
    check_loadable(stored.description)
    save_for_ctranslate2(to_predictor(stored, trust_code=False).model, export / FOLDER)
    protocol = stored.description.protocol
    size = protocol.piece_length or "max(1, len(source))"
    limit = {"ratio": protocol.length_ratio, "spare": SPARE_STEPS, "longer": protocol.longer_limits}
    return EXAMPLE.format(folder=FOLDER, size=size, positions=POSITIONS, **limit)

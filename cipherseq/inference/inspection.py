"""Looks inside a model: attention weights, patch boundaries, sentence vectors and gradients."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from cipherseq.errors import CipherseqError, require
from cipherseq.inference.predictor import Predictor
from cipherseq.models.blt import ByteLatentTransformer, LocalEncoder
from cipherseq.models.decoder import Decoder
from cipherseq.models.lstm import LSTMSeq2Seq, mirrored_places
from cipherseq.models.tagger import Tagger
from cipherseq.nn.attention import ScaledDotProduct, attention_weights
from cipherseq.nn.pattern import Pattern
from cipherseq.protocol import pad_rows
from cipherseq.tokenizers.cipher_bpe import BitBPE

LONGEST_DRAWN = 3_000  # bytes; a map holds every pair of positions
LONGEST_REACH = 200  # tokens
Groups = list[list[int]]  # the ids behind each row or column of a map: one token, or one patch


@dataclass(frozen=True)
class AttentionMap:
    layer: str
    weights: np.ndarray  # [heads, queries, keys]
    queries: list[str]
    keys: list[str]


def spell(predictor: Predictor, side: str, groups: Groups) -> list[str]:
    """Text and bits as they are, cipher bytes as hex, and a marker as a dot."""
    pieces = getattr(predictor.tokenizers, side).pieces
    joined = [b"".join(pieces[token] for token in group) for group in groups]
    if isinstance(getattr(predictor.tokenizers, side), BitBPE):
        return [data.decode() or "•" for data in joined]
    if side == "source" and predictor.protocol.source_format != "text":
        return [data.hex() or "•" for data in joined]
    return [data.decode(errors="replace").replace(" ", "␣") or "•" for data in joined]


def decoded_ids(predictor: Predictor, line: str, piece: int) -> dict[str, list[int]]:
    """The ids that the two sides read while the model decodes one piece of this line."""
    protocol, (parsed,) = predictor.protocol, predictor.parse([line])
    pieces = predictor.task.cut((parsed, parsed), protocol.piece_length)
    require(
        0 <= piece < len(pieces),
        f"This line has {len(pieces)} pieces, counted from 0, so there is no piece {piece}.",
    )
    source, target = pieces[piece]
    require(
        0 < len(target) <= LONGEST_DRAWN,
        f"A line of 1 to {LONGEST_DRAWN:,} bytes can be drawn, not {len(target):,}.",
    )
    if protocol.decodes:  # or else the line itself is the target
        target = predictor.decode([source])[0][0].data
    return {
        "source": predictor.tokenizers.source_ids(source),
        "target": predictor.tokenizers.target_ids(target)[:-1],
    }


def patch_groups(side: LocalEncoder, ids: list[int], device: torch.device) -> Groups:
    ends = (side.patcher.closes(pad_rows([ids], device))[0].nonzero()[:, 0] + 1).tolist()
    return [ids[start:end] for start, end in zip([0, *ends], [*ends, len(ids)], strict=True) if start < end]


def patches(predictor: Predictor, line: str, piece: int = 0) -> dict[str, list[list[str]]]:
    """For each side, its patches, each as one label a byte."""
    model = predictor.model
    require(isinstance(model, ByteLatentTransformer), "Only a single BLT has patches.")
    return {
        side: [
            spell(predictor, side, [[token] for token in group])
            for group in patch_groups(getattr(model, side), ids, predictor.device)
        ]
        for side, ids in decoded_ids(predictor, line, piece).items()
    }


@torch.inference_mode()
def attention_map(predictor: Predictor, line: str, layer: str | None = None, piece: int = 0) -> AttentionMap:
    """By default, the decoder's last cross-attention."""
    model = predictor.model
    over_lines = ((name, module) for name, module in model.named_modules() if "patch_attentions" not in name)
    layers = {name.removesuffix(".product"): m for name, m in over_lines if isinstance(m, ScaledDotProduct)}
    crossing = [name for name in layers if name.startswith("decoder.") and name.endswith("cross_attention")]
    recurrent = isinstance(model, LSTMSeq2Seq)
    crossing = list(layers) if recurrent or isinstance(model, Tagger | Decoder) else crossing
    require(
        crossing,
        "Only a single model with attention can be drawn. An LSTM needs model.attends=true.",
    )
    layer = layer or crossing[-1]
    require(layer in layers, f"There is no layer {layer}. Choose from: {', '.join(layers)}")
    ids, found = decoded_ids(predictor, line, piece), []

    def record(_: nn.Module, arguments: tuple[Tensor, Tensor, Tensor, Pattern]) -> None:
        q, k, _values, pattern = arguments
        dense = pattern.dense()
        found.append(attention_weights(q, k, dense.mask, dense.causal, dense.bias)[0].cpu().numpy())

    with layers[layer].register_forward_pre_hook(record):
        model(pad_rows([ids["source"]], predictor.device), pad_rows([ids["target"]], predictor.device))
    require(found, f"{layer} never calls its `product`, which is where its weights are read, so it cannot be drawn.")

    def labels(side: str) -> list[str]:
        if isinstance(model, Decoder):
            return [
                *spell(predictor, "source", [[token] for token in ids["source"][:-1]]),
                *spell(predictor, "target", [[token] for token in ids["target"]]),
            ]
        if isinstance(model, ByteLatentTransformer) and layer.startswith(("encoder.", "decoder.")):
            return spell(predictor, side, patch_groups(getattr(model, side), ids[side], predictor.device))
        return spell(predictor, side, [[token] for token in ids[side]])

    asking = "source" if layer.startswith(("encoder.", "source.")) else "target"
    return AttentionMap(layer, found[0], labels(asking), labels("source" if recurrent or "cross" in layer else asking))


@torch.inference_mode()
def sentence_vectors(predictor: Predictor, lines: Sequence[str]) -> np.ndarray:
    """[lines, N]."""
    if not isinstance(predictor.model, LSTMSeq2Seq):
        raise CipherseqError("Only a single LSTM has sentence vectors.")
    require(len(lines) >= 3, f"A 2-D projection needs at least 3 phrases, not {len(lines)}.")
    ids = [predictor.tokenizers.source_ids(source) for source in predictor.parse(lines)]
    return predictor.model.sentence_vectors(pad_rows(ids, predictor.device)).cpu().numpy()


def gradient_reach(predictor: Predictor, line: str) -> np.ndarray:
    """[tokens]: the gradient of the encoder's last output at each token's embedding, from the last one read backwards.

    Each is the Frobenius norm of the Jacobian, in double precision, since it can fall below the range of fp32.
    """
    model = predictor.model
    if not isinstance(model, LSTMSeq2Seq):
        raise CipherseqError("Only a single recurrent model has a gradient that reaches back in time.")
    (source,) = predictor.parse([line])
    ids = pad_rows([predictor.tokenizers.source_ids(source)], predictor.device)
    require(ids.numel() <= LONGEST_REACH, f"A line of up to {LONGEST_REACH} tokens can be drawn, not {ids.numel():,}.")
    embedded = model.source_embedding(ids.gather(1, mirrored_places(ids)) if model.reverse_source else ids)
    # A copy of the line for each cell of the output gives every row of the Jacobian in one backward pass.
    copies = embedded.detach().cpu().double().repeat(model.encoder.cells, 1, 1).requires_grad_()
    outputs, _ = deepcopy(model.encoder).cpu().double()(copies)  # cuDNN has no backward pass in eval mode
    (jacobian,) = torch.autograd.grad(outputs[:, -1].trace(), copies)
    return jacobian.square().sum((0, 2)).sqrt().flip(0).numpy()

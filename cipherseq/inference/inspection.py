"""What `draw` shows: attention weights and patches from a trace, sentence vectors, and gradients."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch

from cipherseq.errors import CipherseqError, require
from cipherseq.inference.predictor import Predictor
from cipherseq.inference.trace import Axis, Trace
from cipherseq.models.blt import ByteLatentTransformer
from cipherseq.models.hnet import HNet
from cipherseq.models.lstm import LSTMSeq2Seq, mirrored_places
from cipherseq.protocol import pad_rows
from cipherseq.tokenizers.cipher_bpe import BitBPE

LONGEST_REACH = 200  # tokens


@dataclass(frozen=True)
class AttentionMap:
    layer: str
    weights: np.ndarray  # [heads, queries, keys]
    queries: list[str]
    keys: list[str]


def spell(predictor: Predictor, side: str, ids: Sequence[int]) -> str:
    """Text and bits as they are, cipher bytes and parts of a character as hex, and a marker as a dot."""
    tokenizer = getattr(predictor.tokenizers, side)
    data = b"".join(tokenizer.pieces[token] for token in ids)
    is_cipher = side == "source" and predictor.protocol.reads_a_cipher and not isinstance(tokenizer, BitBPE)
    return (data.hex() if is_cipher else visibly(data)) or "•"


def visibly(data: bytes) -> str:
    """A byte that is no whole character stands in hex."""
    signs = {" ": "␣", "\n": "↵", "\t": "⇥"} | {chr(0xDC00 + byte): f"{byte:x}" for byte in data if byte > 127}
    letters = data.decode(errors="surrogateescape")
    return "".join(signs.get(one) or (one if one.isprintable() else ascii(one)[1:-1]) for one in letters)


def labels_on(predictor: Predictor, trace: Trace, axis: Axis) -> list[str]:
    return [spell(predictor, group[0][0], [trace.ids[side][place] for side, place in group]) for group in axis]


def written_from(trace: Trace, axis: str) -> Axis:
    """For each place on an axis, the outputs that it serves. A place of the source stands for itself."""
    served: Axis = [[] for _ in trace.axes[axis]]
    for position in range(len(trace.ids["target"]) - 1):
        if (row := trace.row_of(axis, position)) is not None:
            served[row].append(("target", position + 1))
    return [outputs or own for outputs, own in zip(served, trace.axes[axis], strict=True)]


def patches(predictor: Predictor, line: str, piece: int = 0) -> dict[str, list[list[str]]]:
    """For each side, its patches, each as one label a byte."""
    require(isinstance(predictor.model, ByteLatentTransformer | HNet), "Only a single BLT or H-Net has patches.")
    trace = predictor.trace(line, piece)
    return {
        side: [labels_on(predictor, trace, [[token] for token in group]) for group in trace.axes[f"{side} patches"]]
        for side in (trace.ids if predictor.task.reads_source else ["target"])
    }


def attention_map(predictor: Predictor, line: str, layer: str | None = None, piece: int = 0) -> AttentionMap:
    """By default, the decoder's last cross-attention. A row of the decoder is named by what it helps to write."""
    trace = predictor.trace(line, piece)
    layers = {stage.name: stage for stage in trace.stages if stage.name.endswith("attention")}
    require(layers, "Only a model with attention can be drawn. An LSTM needs model.attends=true.")
    crossing = [name for name in layers if name.startswith("decoder.") and name.endswith("cross_attention")]
    layer = layer or (crossing or list(layers))[-1]
    require(layer in layers, f"There is no layer {layer}. Choose from: {', '.join(layers)}")
    if not (keys := layers[layer].keys):
        raise CipherseqError(
            f"{layer} never calls its `product`, which is where its weights are read, so it cannot be drawn."
        )
    axes = written_from(trace, layers[layer].axis), trace.axes[keys]
    return AttentionMap(
        layer, trace[f"{layer}.weights"][0].numpy(), *(labels_on(predictor, trace, axis) for axis in axes)
    )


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

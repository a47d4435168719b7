"""Follows one line through a model, and keeps what each part computes. The page and the drawings rest on it."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import compress, count
from typing import TYPE_CHECKING, Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cipherseq.errors import require
from cipherseq.inference.searching import Search
from cipherseq.markers import BOS, EOS
from cipherseq.models.base import Model
from cipherseq.models.blt import ByteLatentTransformer, LocalDecoder, LocalEncoder
from cipherseq.models.decoder import Decoder
from cipherseq.models.ensemble import Ensemble
from cipherseq.models.hnet import HNet
from cipherseq.models.lstm import LSTMSeq2Seq
from cipherseq.models.tagger import Tagger
from cipherseq.models.transducer import Transducer
from cipherseq.nn.attention import ScaledDotProduct, attention_weights, repeat_heads
from cipherseq.nn.blocks import Block
from cipherseq.nn.hard_attention import HardAttention
from cipherseq.nn.recurrent import DeepRNN
from cipherseq.nn.stack import Stack
from cipherseq.protocol import pad_rows

if TYPE_CHECKING:
    from cipherseq.inference.predictor import Predictor

LONGEST_TRACED = 3_000  # bytes in one pass; attention weights hold every pair of positions
HOLDERS = (nn.ModuleList, Stack, Block, LocalEncoder, LocalDecoder)  # their parts are the stages

Token = tuple[str, int]  # a side, and a place among its ids
Axis = list[list[Token]]  # what each position of a tensor stands for: one token, or one patch
Piece = tuple[bytes, bytes | None]  # a source, and any target that was given for it


@dataclass(frozen=True)
class Stage:
    name: str  # of its output in the trace
    part: nn.Module
    axis: str  # of its positions
    keys: str | None = None  # the axis that it attends to, if the trace has its weights


class Trace(dict[str, Tensor]):
    """Tensors by name, in the order in which they were computed. Each has a batch of one.

    Output position t reads `ids["target"][t]`, and predicts the id after it.
    """

    ids: dict[str, list[int]]  # of the source and of the target, with their markers
    axes: dict[str, Axis]
    stages: list[Stage]
    layers: list[str]  # those that have a `.prediction`
    is_tagged: bool  # the outputs stand at the source's positions

    def row_of(self, axis: str, position: int) -> int | None:
        """The place on this axis that serves an output position: its own token, or the latest complete patch."""
        side, place = ("source", position + 1) if self.is_tagged else ("target", position)
        row = bisect_right(self.axes[axis], (side, place), key=lambda group: group[-1]) - 1  # "source" sorts first
        return row if row >= 0 and self.axes[axis][row][-1][0] == side else None


@contextmanager
def wrapped(part: nn.Module, method: str, around: Callable[..., Any]) -> Iterator[None]:
    """Like a forward hook, but for any method. `around` gets the method, and then its arguments."""
    own = {method: vars(part)[method]} if method in vars(part) else {}
    vars(part)[method] = partial(around, getattr(part, method))
    try:
        yield
    finally:
        del vars(part)[method]
        vars(part).update(own)


def first_tensor(value: Any) -> Tensor | None:
    found = value[0] if isinstance(value, tuple | list) and value else value
    return found.detach().cpu().clone() if isinstance(found, Tensor) else None


def parts_of(holder: nn.Module, prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    for name, part in holder.named_children():
        if isinstance(part, HOLDERS):
            yield from parts_of(part, f"{prefix}{name}.")
        elif not isinstance(part, nn.Dropout | nn.Identity):
            yield f"{prefix}{name}", part


def axes_of(model: Model, ids: dict[str, list[int]], device: torch.device) -> dict[str, Axis]:
    read = {"source": ids["source"], "target": ids["target"][:-1]}
    axes: dict[str, Axis] = {side: [[(side, place)] for place in range(len(own))] for side, own in read.items()}
    if isinstance(model, ByteLatentTransformer):
        for side, own in read.items():
            ends = (getattr(model, side).patcher.closes(pad_rows([own], device))[0].nonzero()[:, 0] + 1).tolist()
            spans = zip([0, *ends], [*ends, len(own)], strict=True)
            axes[f"{side} patches"] = [[(side, place) for place in range(a, b)] for a, b in spans if a < b]
    if isinstance(model, LSTMSeq2Seq):
        axes["reversed source"] = [axes["source"][0], *axes["source"][-2:0:-1], axes["source"][-1]]
    if isinstance(model, Decoder):
        axes["line"] = axes["source"][:-1] + axes["target"]
    if isinstance(model, HNet):
        opens = model.openings(*(pad_rows([own], device) for own in read.values()))[1][0].tolist()
        axes["chunks"] = list(compress(axes["line"], opens))  # each stands at its first byte
        for side in read:
            chunks = axes[f"{side} patches"] = []
            for group, is_first in zip(axes["line"], opens, strict=True):
                if group[0][0] == side:
                    chunks += [[]] * (is_first or not chunks)
                    chunks[-1] += group
    return axes


def axis_of(model: Model, name: str) -> str:
    if isinstance(model, Decoder) and not name.startswith(("source", "target", "head")):
        return "chunks" if name.startswith("main") else "line"
    on_source = isinstance(model, Tagger) or name.startswith(("source", "encoder", "backward_encoder", "bit_"))
    side = "source" if on_source else "target"
    if isinstance(model, ByteLatentTransformer) and (name.startswith(("encoder", "decoder")) or name.endswith("pool")):
        return f"{side} patches"
    if isinstance(model, LSTMSeq2Seq) and on_source:
        is_backward = name.startswith("backward") or name.endswith("#2")
        return "reversed source" if model.reverse_source != is_backward else "source"
    return side


def keys_of(model: Model, name: str) -> str:
    if "cross" not in name and not isinstance(model, LSTMSeq2Seq):
        return axis_of(model, name)
    return "source patches" if axis_of(model, name).endswith("patches") else "source"


class Recorder:
    """Fills a trace during one pass."""

    def __init__(self, model: Model, trace: Trace) -> None:
        self.model, self.trace = model, trace
        self.attended: dict[str, Tensor] = {}  # by the attention that is running

    def watch(self, stack: ExitStack) -> None:
        for name, part in parts_of(self.model):
            if isinstance(part, DeepRNN):
                stack.enter_context(wrapped(part, "run_layer", partial(self.recurrent_layer, name, part)))
                continue
            stack.enter_context(wrapped(part, "forward", partial(self.stage, name, part)))
            if isinstance(part, HardAttention):
                stack.enter_context(wrapped(part, "follow", self.places))
            if isinstance(product := getattr(part, "product", None), ScaledDotProduct):
                stack.enter_context(wrapped(product, "forward", self.product))
        for name, part in self.model.named_modules():
            if isinstance(part, Stack):  # a positional scheme is not called itself, and dropout gets what it has marked
                marked = partial(self.stage, f"{name}.positional", part.positional)
                stack.enter_context(wrapped(part.dropout, "forward", marked))

    def stage(self, name: str, part: nn.Module, forward: Callable[..., Any], *arguments: Any, **more: Any) -> Any:
        given, output = first_tensor(arguments), forward(*arguments, **more)
        attended, self.attended = self.attended, {}
        if (value := first_tensor(output)) is not None:
            name = next(one for n in count(1) if (one := f"{name}#{n}" if n > 1 else name) not in self.trace)
            inner = ({} if given is None else {"input": given}) | attended
            self.trace |= {f"{name}.{key}": tensor for key, tensor in inner.items()} | {name: value}
            axis, keys = axis_of(self.model, name), keys_of(self.model, name)
            lengths = (1, len(self.trace.axes[axis]), len(self.trace.axes[keys]))
            is_map = "weights" in attended and attended["weights"][:, 0].shape == lengths
            self.trace.stages.append(Stage(name, part, axis, keys if is_map else None))
        return output

    def product(self, forward: Callable[..., Tensor], q: Tensor, k: Tensor, v: Tensor, pattern: Any) -> Tensor:
        mixed, dense = forward(q, k, v, pattern), pattern.dense()
        weights = attention_weights(q, k, dense.mask, dense.causal, dense.bias)
        self.attended = {"queries": q.cpu(), "keys": k.cpu(), "values": v.cpu()}
        if torch.allclose(weights @ repeat_heads(v, q.shape[1]), mixed, atol=1e-3 * float(v.abs().max())):
            self.attended["weights"] = weights.cpu()  # or else the formula is another, and these were not its weights
        return mixed

    def places(self, follow: Callable[..., Tensor], match: Tensor, moves: Tensor, totals: Tensor, *rest: Any) -> Tensor:
        shares = follow(match, moves, totals, *rest)
        self.attended = {"weights": F.normalize(shares * totals, p=1, dim=2, eps=1e-30).unsqueeze(1).cpu()}
        return shares

    def recurrent_layer(self, name: str, rnn: DeepRNN, run: Callable[..., Any], layer: nn.Module, *rest: Any) -> Any:
        name = f"{name}.layers.{list(rnn.layers).index(layer)}"
        if name not in self.trace:
            return self.stage(name, rnn, partial(run, layer), *rest)
        output = run(layer, *rest)  # an encoder may read its line in several calls
        for key, more in ((f"{name}.input", rest[0]), (name, output[0])):
            self.trace[key] = torch.cat([self.trace[key], more.cpu()], dim=1)
        return output


def predictions_by_layer(model: Model, source: Tensor, target_in: Tensor) -> Iterator[tuple[str, Tensor]]:
    """The logit lens: what the model predicts [1, T, V] if every layer after this one hands on its input unchanged."""
    stacks = ("encoder.",) if isinstance(model, Tagger) else ("decoder.", "local_decoder.")
    blocks = [
        (name, part) for name, part in model.named_modules() if isinstance(part, Block) and name.startswith(stacks)
    ]
    called: list[str] = []

    def block(name: str, depth: int, forward: Callable[..., Tensor], x: Tensor, *rest: Any) -> Tensor:
        called.append(name)
        return forward(x, *rest) if len(called) <= depth else x

    def recurrent(depth: int, run: Callable[..., Any], layer: nn.Module, x: Tensor, state: Any) -> Any:
        called.append(f"decoder.layers.{len(called)}")
        return run(layer, x, state) if len(called) <= depth else (x, state)

    for depth in count(1):
        called.clear()
        with ExitStack() as stack:
            for name, part in blocks:
                stack.enter_context(wrapped(part, "forward", partial(block, name, depth)))
            if isinstance(model, LSTMSeq2Seq | Transducer):
                stack.enter_context(wrapped(model.decoder, "run_layer", partial(recurrent, depth)))
            logits = model(source, target_in)
        if called:
            times = called[:depth].count(called[depth - 1])
            yield called[depth - 1] + f"#{times}" * (times > 1), logits.softmax(-1).cpu()
        if depth >= len(called):
            return


def pieces_of_line(predictor: "Predictor", line: str, reference: str | None = None) -> list[Piece]:
    """As the model reads it. A model that decodes nothing reads the reference, or else the line itself."""
    require(isinstance(line, str), "A line is one string of text. Write bytes as hex or bits.")
    require(not isinstance(predictor.model, Ensemble), "Only a single model can be looked into, and no ensemble.")
    task, protocol, (source,) = predictor.task, predictor.protocol, predictor.parse([line])
    wanted = None if reference is None else reference.encode(errors="replace")
    require(task.reads_source or wanted is None, "A language model is given the line itself, and takes no reference.")
    source, wanted = (task.examine(source, False)[0], wanted) if protocol.decodes else (source, wanted or source)
    require(source, "The line is blank, so there is nothing to follow.")
    require(
        wanted is None or not protocol.piece_length or len(wanted) == len(source),
        f"This model's pairs align, but the line has {len(source):,} bytes and its reference {len(wanted or ''):,}.",
    )
    pieces = task.cut((source, source if wanted is None else wanted), protocol.piece_length)
    longest = max(len(side) for side in pieces[0])
    require(
        longest <= LONGEST_TRACED,
        f"This model reads a line whole, and up to {LONGEST_TRACED:,} bytes can be followed, not {longest:,}.",
    )
    return [(own, None if wanted is None else target) for own, target in pieces]


@torch.no_grad()
def trace_piece(predictor: "Predictor", piece: Piece) -> Trace:
    """The target is what greedy search writes, unless the model decodes nothing."""
    model, tokenizers, device, (source, given) = predictor.model, predictor.tokenizers, predictor.device, piece
    trace, source_ids = Trace(), tokenizers.source_ids(source)
    if predictor.protocol.decodes:
        ((best,),) = predictor.search([source], Search(), {})
        target_ids = [BOS, *best.tokens] + [EOS] * (not best.cut)
    else:
        target_ids = tokenizers.target_ids(cast(bytes, given))
    trace.ids, trace.stages = {"source": source_ids, "target": target_ids}, []
    trace.axes, trace.is_tagged = axes_of(model, trace.ids, device), isinstance(model, Tagger)
    inputs = pad_rows([source_ids], device), pad_rows([target_ids[:-1]], device)
    trace |= {"source_ids": inputs[0].cpu(), "target_ids": inputs[1].cpu(), "output_ids": pad_rows([target_ids[1:]])}
    with ExitStack() as stack:
        Recorder(model, trace).watch(stack)
        logits = model(*inputs).cpu()
    require(bool(logits.isfinite().any()), "The model gives no finite scores. Its weights are damaged.")
    by_layer = dict(predictions_by_layer(model, *inputs))
    trace.layers = list(by_layer)
    trace |= {"logits": logits, "probabilities": logits.softmax(-1)}
    trace |= {f"{name}.prediction": probabilities for name, probabilities in by_layer.items()}
    return trace


def trace_line(predictor: "Predictor", line: str, piece: int = 0, reference: str | None = None) -> Trace:
    pieces = pieces_of_line(predictor, line, reference)
    require(
        0 <= piece < len(pieces), f"This line has {len(pieces)} pieces, counted from 0, so there is no piece {piece}."
    )
    return trace_piece(predictor, pieces[piece])

"""Tiny models, a made-up corpus, and ways to run the commands."""

import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import torch
from filelock import FileLock
from lightning import Callback
from torch.testing import assert_close

from cipherseq.cipher import to_bits, xor
from cipherseq.kernels import fuse
from cipherseq.markers import BOS, EOS, SPECIALS
from cipherseq.models.blt import ByteLatentTransformer
from cipherseq.models.decoder import Decoder
from cipherseq.models.ensemble import Ensemble
from cipherseq.models.hnet import HNet
from cipherseq.models.lstm import LSTMSeq2Seq
from cipherseq.models.transducer import Transducer
from cipherseq.models.transformer import Transformer
from cipherseq.nn.attention import GroupedQueryAttention, MultiHeadAttention
from cipherseq.nn.delta import GatedDeltaRule
from cipherseq.nn.feedforward import GELU, ReLU, SquaredReLU, SwiGLU
from cipherseq.nn.mixers import hybrid
from cipherseq.nn.norm import LayerNorm, RMSNorm
from cipherseq.nn.positional import Positional, RoPE, Sinusoidal
from cipherseq.nn.relative import ALiBi, T5Bias
from cipherseq.nn.residual import PostNorm, PreNorm
from cipherseq.nn.stack import Stack
from cipherseq.patching.entropy import EntropyPatcher
from cipherseq.patching.patcher import FixedPatcher, SpacePatcher
from cipherseq.protocol import pad_rows
from cipherseq.runs.build import with_parts

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
STORED = FIXTURES / "format1"


def unpacked(archive):
    """Beside itself, since the stored runs name their data by its path in the repository."""
    folder = archive.with_name(archive.name.removesuffix(".tar.xz"))
    with FileLock(FIXTURES / ".lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=FIXTURES) as draft:
                shutil.unpack_archive(archive, draft, filter="data")
                Path(draft, folder.name).rename(folder)
    return folder


RELEASES = [unpacked(archive) for archive in sorted(FIXTURES.glob("release-*.tar.xz"))]
LAST_OF_FORMAT_1 = FIXTURES / "release-0.2.0-f26e1ab"
LAST_OF_FORMAT_2 = FIXTURES / "release-0.3.0-00f621b"
KEY = b"Kq7"
VOCABULARY = 9

USUAL = {"stack": Stack, "ffn": GELU, "residual": PreNorm}
BASE = {"positional": Sinusoidal, "attention": MultiHeadAttention, "norm": LayerNorm}
SWAPPED = {"positional": RoPE, "attention": partial(GroupedQueryAttention, kv_heads=2), "norm": RMSNorm}
STACK = {"width": 16, "heads": 4, "feedforward": 24, "encoder_layers": 1, "decoder_layers": 2}
LOCAL = STACK | {"local_width": 8, "local_heads": 2, "local_feedforward": 12, "local_layers": 1}
ALONE = {key: value for key, value in STACK.items() if key != "encoder_layers"}
CHUNKED = {key: value for key, value in LOCAL.items() if "coder" not in key}
CHUNKED |= {"layers": 1, "chunk_length": 3, "ratio_weight": 0.03}
HYBRID = {"mixer": partial(hybrid, other=GatedDeltaRule), "convolution": 4}
ARCHITECTURES = {
    "decoder": partial(Decoder, **BASE, **ALONE),
    "decoder-rope": partial(Decoder, **SWAPPED, **ALONE),
    "decoder-delta": partial(Decoder, **BASE | {"positional": ALiBi}, **ALONE, mixer=GatedDeltaRule),
    "decoder-hybrid": partial(Decoder, **SWAPPED, **ALONE, **HYBRID, window=5, tie_embeddings="input"),
    "decoder-ngrams": partial(
        Decoder, **SWAPPED, **ALONE, ngram_sizes=[2, 4], ngram_buckets=32, ffn=SquaredReLU, convolution=3
    ),
    "hnet": partial(HNet, **BASE, **CHUNKED),
    "hnet-hybrid": partial(HNet, **SWAPPED, **CHUNKED | {"layers": 2, "local_layers": 2}, **HYBRID, window=5),
    "blt-space": partial(ByteLatentTransformer, **SWAPPED, **LOCAL, patcher=partial(SpacePatcher, 3), convolution=2),
    "transformer-hybrid": partial(Transformer, **SWAPPED, **STACK, **HYBRID, window=5),
    "blt-hybrid": partial(
        ByteLatentTransformer,
        **SWAPPED,
        **LOCAL | {"local_layers": 2},
        **HYBRID,
        patcher=partial(EntropyPatcher, "global", 2.5, 4),
        window=5,
    ),
    "transformer": partial(Transformer, **BASE, **STACK, position_unit="token"),
    "transformer-convolved": partial(Transformer, **SWAPPED, **STACK, convolution=4, window=5),
    "transformer-swapped": partial(Transformer, **SWAPPED, **STACK),
    "transformer-local": partial(Transformer, **SWAPPED, **STACK, window=5, tie_embeddings="all"),
    "transformer-alibi": partial(Transformer, **BASE | {"positional": ALiBi}, **STACK, ffn=SwiGLU, qk_norm=True),
    "transformer-t5": partial(Transformer, **SWAPPED | {"positional": T5Bias}, **STACK, residual=PostNorm, window=5),
    "transformer-none": partial(Transformer, **BASE | {"positional": Positional}, **STACK, ffn=ReLU, residual=PostNorm),
    "blt-paper": partial(
        ByteLatentTransformer,
        **BASE | {"positional": T5Bias},
        **LOCAL | {"local_layers": 2},
        patcher=partial(EntropyPatcher, "global", 2.5, 4),
        local_decoder="cross_attention",
        source_bytes=True,
        ffn=SwiGLU,
    ),
    "blt-alibi": partial(
        ByteLatentTransformer,
        **SWAPPED | {"positional": ALiBi},
        **LOCAL,
        patcher=FixedPatcher,
        pooling="mean",
        local_decoder="cross_attention",
        residual=PostNorm,
        ffn=ReLU,
        qk_norm=True,
        window=5,
    ),
    "blt-reference": partial(
        ByteLatentTransformer,
        **BASE,
        **LOCAL,
        patcher=FixedPatcher,
        pooling="mean",
        blind_start=True,
        position_unit="token",
    ),
    "blt-local": partial(ByteLatentTransformer, **SWAPPED, **LOCAL, patcher=partial(FixedPatcher, 3), window=5),
    "blt-entropy": partial(
        ByteLatentTransformer,
        **SWAPPED,
        **LOCAL,
        patcher=partial(EntropyPatcher, "global", 2.5, 5),
        pooling="attention",
        ngram_sizes=[2, 4],
        ngram_buckets=32,
        window=7,
    ),
    "blt-ring": partial(
        ByteLatentTransformer, **SWAPPED, **LOCAL, patcher=partial(EntropyPatcher, "global", 2.5, 4), pooling="ring"
    ),
    "blt-fixed-ring": partial(
        ByteLatentTransformer, **SWAPPED, **LOCAL, patcher=FixedPatcher, pooling="ring", window=5
    ),
    "blt-monotonic": partial(
        ByteLatentTransformer,
        **BASE,
        **LOCAL,
        patcher=partial(EntropyPatcher, "monotonic", 2.5, 4),
        source_bytes=True,
        position_unit="token",
    ),
    "lstm": partial(LSTMSeq2Seq, width=8, cells=12, layers=2, init_range=0.6),
    "lstm-attends": partial(LSTMSeq2Seq, width=8, cells=12, layers=1, init_range=0.6, attends=True, bidirectional=True),
    "lstm-gru": partial(LSTMSeq2Seq, width=8, cells=12, layers=2, init_range=0.4, cell="gru", attends=True),
    "transducer": partial(Transducer, width=8, layers=2, dropout=0.0),
    "lstm-rnn": partial(LSTMSeq2Seq, width=8, cells=12, layers=1, init_range=0.3, cell="rnn", reverse_source=False),
}
MODELS = [*ARCHITECTURES, "ensemble"]
# Between them these have every model and most parts. `make test-slow` has the others.
QUICK_MODELS = (
    "transformer",
    "transformer-t5",
    "decoder-hybrid",
    "blt-entropy",
    "blt-alibi",
    "lstm-attends",
    "transducer",
)


def random_rows(lengths, seed=0, vocabulary=VOCABULARY):
    rng = random.Random(seed)
    return [[BOS, *(rng.randrange(SPECIALS, vocabulary) for _ in range(length)), EOS] for length in lengths]


def random_ids(lengths, seed=0, vocabulary=VOCABULARY):
    return pad_rows(random_rows(lengths, seed, vocabulary))


def tiny_model(name, vocabulary=VOCABULARY, seed=0, fused=True):
    if name == "ensemble":
        return Ensemble(
            [tiny_model(part, vocabulary, seed, fused) for part in ("transformer-local", "blt-entropy", "lstm")]
        )
    torch.manual_seed(seed)
    widths = [1] * SPECIALS + [1 + token % 3 for token in range(SPECIALS, vocabulary)]  # uneven, like BPE
    kind, settings = ARCHITECTURES[name].func, ARCHITECTURES[name].keywords
    model = kind(widths, widths, **(settings if kind in (LSTMSeq2Seq, Transducer) else with_parts(USUAL | settings)))
    model.fit(random_rows([40] * 8, 1, vocabulary), random_rows([40] * 8, 2, vocabulary))
    with torch.no_grad():  # weights that start at zero or one would hide mistakes
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        if kind is HNet:  # so that about every other byte opens a chunk
            model.router.b.normal_()
    return (fuse(model) if fused else model).eval()


def assert_same_with_gradients(ours, theirs, inputs, tolerance=1e-5):
    direction = torch.randn_like(ours)
    assert_close(ours, theirs, atol=tolerance, rtol=1e-4)
    gradients = [torch.autograd.grad(output, inputs, direction) for output in (ours, theirs)]
    assert_close(*gradients, atol=tolerance, rtol=1e-4)


def made_up_lines(count, seed=0, letters="abcde", words=(3, 9)):
    rng = random.Random(seed)
    return [
        " ".join("".join(rng.choices(letters, k=rng.randint(1, 5))) for _ in range(rng.randint(*words)))
        for _ in range(count)
    ]


def bits_of(line, key=KEY):
    return to_bits(xor(line.encode(), key))


def write_lines(path, lines):
    path.write_bytes("".join(f"{line}\n" for line in lines).encode())
    return path


def write_corpus(folder, lines, key=KEY):
    """Returns the overrides that select it."""
    source = write_lines(folder / "cipher.txt", [bits_of(line, key) for line in lines])
    return ["data=files", f"data.source={source}", f"data.target={write_lines(folder / 'plain.txt', lines)}"]


QUIET = ["trainer.enable_progress_bar=false", "callbacks.decode.validation_lines=0", "callbacks.decode.beam=1"]
TINY = {
    "transformer": [
        "model=transformer",
        "model.width=32",
        "model.heads=2",
        "model.feedforward=32",
        "model.encoder_layers=1",
    ],
    "blt": [
        "model=blt",
        "model.width=32",
        "model.heads=2",
        "model.feedforward=32",
        "model.local_width=16",
        "model.local_heads=2",
        "model.local_feedforward=16",
    ],
    "lstm": ["model=lstm", "model.width=16", "model.cells=48"],
    # Both layers with a state. Where it is all delta rules, no layer reads the learned bias.
    "hybrid": ["model=decoder", "model.width=32", "model.heads=2", "model/mixer=hybrid", "model.convolution=4"],
    "delta": ["model=decoder", "model.width=32", "model.heads=2", "model/mixer=delta", "model/positional=t5"],
}


def start(module, *arguments, env=None, cwd=ROOT, **options):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1", "COLUMNS": "200"} | (env or {})
    command = [sys.executable, "-m", module, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, env=environment, cwd=cwd, **pipes | options)


def finish(process, status=0):
    """Waits, checks the exit status, and returns what was printed."""
    try:
        output = process.communicate(timeout=280)[0]
    finally:
        process.kill()
    assert process.returncode == status, output
    assert "Traceback" not in output, output
    return output


def weights(checkpoint):
    return torch.load(checkpoint, weights_only=True, map_location="cpu")["state_dict"]


def wait_until_ended(processes):
    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + 60
    while any(map(lives, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def wait_for(path, process):
    deadline = time.monotonic() + 200
    while not path.exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.02)


class Mishap(Callback):
    """Sends a signal or spoils the weights in one batch, unless the environment says it is over."""

    def __init__(self, batch, kind):
        self.batch, self.kind = batch, kind

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        if batch_idx == self.batch and "MISHAP_OVER" not in os.environ:
            if self.kind == "spoil":
                module.model.head.bias.data[:] = torch.nan
            else:
                signal.raise_signal(getattr(signal, self.kind))


def mishap(batch, kind):
    return [f"+callbacks.mishap={{_target_:helpers.Mishap,batch:{batch},kind:{kind}}}"]

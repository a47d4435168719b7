"""From a config to a corpus, a model and a sampler."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from cipherseq.assembly.corpora import build_corpus
from cipherseq.assembly.hardware import within_memory
from cipherseq.assembly.inheriting import inherit_weights, notices_on, read_origin
from cipherseq.assembly.pairing import build_paired
from cipherseq.config.components import instantiate
from cipherseq.config.schema import Config, ModelSettings
from cipherseq.data.batches import EpochSampler, Examples, Sampler
from cipherseq.data.corpus import Corpus, Pair
from cipherseq.data.crops import CropSampler, CropSettings
from cipherseq.data.familiarity import Familiarity
from cipherseq.data.line_protocol import LineProtocol
from cipherseq.data.pieces import all_pieces
from cipherseq.errors import require
from cipherseq.inference.predictor import SPARE_STEPS, Predictor
from cipherseq.inference.soundness import check_model
from cipherseq.kernels import fuse
from cipherseq.models.base import Model
from cipherseq.store.schema import Description
from cipherseq.tokenizers.pair import TokenizerPair

OUTLIER_FACTOR = 4  # times the ratio that 95% of the pairs stay under


@dataclass(frozen=True)
class Setup:
    corpus: Corpus
    predictor: Predictor
    sampler: Sampler


def build_model(node: ModelSettings, tokenizers: TokenizerPair) -> Model:
    settings = {key: value for key, value in node.items() if key not in ("fused", "cache")}
    model: Model = instantiate(settings, tokenizers.source.widths, tokenizers.target.widths)
    require(
        not model.needs_bytes or tokenizers.source.kind == tokenizers.target.kind == "bytes",
        "The BLT reads bytes on both sides: patches take the place of tokens. Use tokenizer=bytes.",
    )
    model.caches = model.caches and node.get("cache", True)
    return fuse(model) if node.get("fused", True) else model


def check_twin(node: ModelSettings, tokenizers: TokenizerPair, fitted: Model | None = None, advice: str = "") -> None:
    """Checks a second model of these settings, with the weights and the patch tables of a `fitted` one."""
    with torch.random.fork_rng(devices=[]):
        twin = build_model(node, tokenizers)
    if fitted:
        twin.load_state_dict(fitted.state_dict())
    check_model(twin, tokenizers, advice)


def length_ratio(pairs: Sequence[Pair], tokenizers: TokenizerPair) -> tuple[float, list[str]]:
    """The output tokens to allow for each source byte, and a notice of the pairs that were too odd to count."""
    ratios = np.array([len(tokenizers.target_ids(target)) / (len(source) + SPARE_STEPS) for source, target in pairs])
    odd = ratios > OUTLIER_FACTOR * np.quantile(ratios, 0.95, method="lower")
    notices = [
        f"The length limit ignores {odd.sum():,} of the training pairs as outliers: their targets are far too long for "
        f"their sources. The source of one begins {pairs[index][0][:40].decode(errors='replace')!r}."
        for index in np.flatnonzero(odd)[:1]
    ]
    return 1.5 * float(ratios[~odd].max()), notices


def build(config: Config, earlier: Description | None = None) -> Setup:
    """Everything that is fitted is fitted on the training split alone. A resumed run keeps its `earlier` tokenizers."""
    corpus = build_corpus(config, earlier.protocol.source_format if earlier else None)
    recipe, seed = config.recipe, config.seed
    origin = read_origin(config) if config.origin and not earlier else None
    if earlier:
        tokenizers = TokenizerPair.from_data(earlier.tokenizers)
    elif origin:
        tokenizers = TokenizerPair.from_data(origin.description.tokenizers)
        corpus = replace(corpus, notices=[*corpus.notices, *notices_on(origin, corpus, tokenizers)])
    else:
        tokenizers = TokenizerPair.fit(corpus.train, **config.tokenizer.known())
    torch.default_generator.manual_seed(seed)
    with within_memory():
        plainly = partial(build_model, config.model, tokenizers)
        model = build_paired(plainly, seed) if recipe.paired_init else plainly()
    pairs = all_pieces(corpus.train, recipe.piece_length)
    if origin:
        inherit_weights(model, origin)  # with its patch tables
    else:
        model.fit(
            (tokenizers.source_ids(source) for source, _ in pairs),
            (tokenizers.target_ids(target) for _, target in pairs),
        )

    sampler: Sampler
    if recipe.crops and recipe.batch_tokens:
        sampler = CropSampler(pairs, tokenizers, seed, recipe.batch_tokens, CropSettings(**recipe.crops.known()))
        corpus = replace(corpus, notices=[*corpus.notices, *sampler.notices])
    else:
        examples = Examples(pairs, tokenizers)
        sampler = EpochSampler(examples, seed, recipe.batch_size, recipe.batch_tokens, recipe.bucketed)

    ratio = 1.0  # an aligned output never has more tokens than its source has bytes
    if corpus.misaligned:
        ratio, notices = length_ratio(pairs, tokenizers)
        corpus = replace(corpus, notices=[*corpus.notices, *notices])
    protocol = LineProtocol(corpus.source_format, recipe.piece_length, recipe.cut_at, ratio, not corpus.misaligned)
    return Setup(corpus, Predictor(model, tokenizers, protocol, Familiarity.fit(corpus)), sampler)

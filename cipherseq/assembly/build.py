"""From a config to a corpus, a model and a sampler."""

from dataclasses import dataclass, replace
from functools import partial

import torch

from cipherseq.assembly.corpora import build_corpus
from cipherseq.assembly.hardware import within_memory
from cipherseq.assembly.pairing import build_paired
from cipherseq.config.components import instantiate
from cipherseq.config.schema import Config, ModelSettings
from cipherseq.data.batches import EpochSampler, Examples, Sampler
from cipherseq.data.corpus import Corpus
from cipherseq.data.crops import CropSampler, CropSettings
from cipherseq.data.familiarity import Familiarity
from cipherseq.data.line_protocol import LineProtocol
from cipherseq.data.pieces import all_pieces
from cipherseq.errors import require
from cipherseq.inference.predictor import SPARE_STEPS, Predictor
from cipherseq.kernels import fuse
from cipherseq.models.base import Model
from cipherseq.tokenizers.pair import TokenizerPair


@dataclass(frozen=True)
class Setup:
    corpus: Corpus
    predictor: Predictor
    sampler: Sampler


def build_model(node: ModelSettings, tokenizers: TokenizerPair) -> Model:
    settings = {key: value for key, value in node.items() if key != "fused"}
    model: Model = instantiate(settings, tokenizers.source.widths, tokenizers.target.widths)
    require(
        not model.needs_bytes or tokenizers.source.kind == tokenizers.target.kind == "bytes",
        "The BLT reads bytes on both sides: patches take the place of tokens. Use tokenizer=bytes.",
    )
    return fuse(model) if node.get("fused", True) else model


def build(config: Config) -> Setup:
    """Everything that is fitted is fitted on the training split alone."""
    corpus, recipe, seed = build_corpus(config), config.recipe, config.seed
    tokenizers = TokenizerPair.fit(corpus.train, **config.tokenizer.known())
    torch.default_generator.manual_seed(seed)
    with within_memory():
        plainly = partial(build_model, config.model, tokenizers)
        model = build_paired(plainly, seed) if recipe.paired_init else plainly()
    pairs = all_pieces(corpus.train, recipe.piece_length)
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
        ratio = 1.5 * max(len(tokenizers.target_ids(target)) / (len(source) + SPARE_STEPS) for source, target in pairs)
    protocol = LineProtocol(corpus.source_format, recipe.piece_length, recipe.cut_at, ratio, not corpus.misaligned)
    return Setup(corpus, Predictor(model, tokenizers, protocol, Familiarity.fit(corpus)), sampler)

"""From a config to all that a run is made of. Whatever is fitted is fitted on the training split alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from cipherseq.config.schema import Config, Recipe
from cipherseq.data.corpus import Corpus, Pair, all_pieces, paired_pieces, references_of, sample_of
from cipherseq.data.crops import CropSampler
from cipherseq.data.familiarity import Familiarity
from cipherseq.data.language import running_pieces
from cipherseq.data.samplers import EpochSampler, Examples, LargeEpochSampler, Sampler, tokenized
from cipherseq.data.store import derived, remembered
from cipherseq.errors import require
from cipherseq.inference.line_protocol import SPARE_STEPS, LineProtocol
from cipherseq.inference.predictor import Predictor
from cipherseq.metrics.words import bleu_tokenizer_for
from cipherseq.runs.build import build_corpus, build_model, own_tokenizer
from cipherseq.runs.folder import Description
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.training.machine import within_memory
from cipherseq.training.vocabularies import fit_tokenizers, notices_on_sizes
from cipherseq.training.weights import build_paired, inherit_weights, notices_on, read_origin
from cipherseq.unknown_key.keys import FreshKeys, under_own_keys

OUTLIER_FACTOR = 4  # times the ratio that 95% of the pairs stay under
HEADROOM = 1.5  # times the output that training needed
SAMPLED = "The corpus is large, so what is fitted or counted before training uses {:,} of its {:,} training pairs."


@dataclass(frozen=True)
class Setup:
    corpus: Corpus
    predictor: Predictor  # the model, with its tokenizers
    sampler: Sampler
    sample: list[Pair]  # all the training pairs, or some of them if they are many
    bleu_tokenizer: str


def build(config: Config, earlier: Description | None = None) -> Setup:
    """A resumed run keeps its `earlier` tokenizers."""
    recipe, seed = config.recipe, config.seed
    corpus = build_corpus(config, earlier.protocol.source_format if earlier else None, is_new=not earlier)
    notices = list(corpus.notices)
    sample = list(corpus.train) if earlier and not earlier.sampled else sample_of(corpus.train)
    if len(sample) < len(corpus.train):
        notices.append(SAMPLED.format(len(sample), len(corpus.train)))

    origin = read_origin(config) if config.origin and not earlier else None
    if earlier:
        tokenizers = TokenizerPair.from_data(earlier.tokenizers, own_tokenizer(config.tokenizer))
    elif origin:
        tokenizers = TokenizerPair.from_data(origin.description.tokenizers, own_tokenizer(config.tokenizer))
        notices += notices_on(origin, sample, tokenizers)
    else:
        tokenizers = fit_tokenizers(config.tokenizer, corpus, sample)
    torch.default_generator.manual_seed(seed)
    with within_memory():
        plainly = partial(build_model, config.model, tokenizers)
        model = build_paired(plainly, seed) if recipe.paired_init else plainly()
    require(
        not (model.needs_alignment and corpus.misaligned),
        f"The tagger gives one byte for each byte of the source, but {corpus.misaligned}. Use another model.",
    )
    notices += notices_on_sizes(config.tokenizer, model.needs_bytes)
    keys = recipe.keys
    pairs = cutter(recipe)(under_own_keys(sample, keys) if keys else sample)
    if origin:
        inherit_weights(model, origin)  # with its patch tables
    else:
        model.fit(
            (tokenizers.source_ids(source) for source, _ in pairs),
            (tokenizers.target_ids(target) for _, target in pairs),
        )
    sampler = build_sampler(config, corpus, sample, tokenizers)
    notices += sampler.notices if isinstance(sampler, CropSampler) else []
    if keys:
        sampler = FreshKeys(sampler, tokenizers, seed, keys)

    ratio = 1.0  # an aligned output never has more tokens than its source has bytes
    longer_limits: dict[str, int] = {}
    if corpus.misaligned and not recipe.running_text:
        key = "length limits", len(pairs), tokenizers.identity()
        ratio, longer_limits = remembered(corpus.train, key, partial(length_limits, pairs, tokenizers))
    protocol = LineProtocol(
        source_format=corpus.source_format,
        piece_length=recipe.piece_length,
        cut_at=recipe.cut_at,
        length_ratio=ratio,
        longer_limits=longer_limits,
        aligned=not corpus.misaligned,
        longest_key=keys.longest if keys else None,
        longest_source=max(len(source) for source, _ in sample) if corpus.misaligned else None,
        running_text=recipe.running_text,
        several_lines=recipe.running_text and any(b"\n" in text[:-1] for _, text in sample),
        scored=corpus.scored,
    )
    fit_familiarity = Familiarity.fit_to_targets if keys else Familiarity.fit
    known = [*sample, (b"\r\n", b"\r\n")] if isinstance(sampler, FreshKeys) and sampler.breaks else sample
    familiarity = fit_familiarity(replace(corpus, train=known)) if protocol.decodes else None
    predictor = Predictor(model, tokenizers, protocol, familiarity)
    bleu_tokenizer = bleu_tokenizer_for(references_of(corpus.test), recipe.bleu_tokenizer)
    return Setup(replace(corpus, notices=notices), predictor, sampler, sample, bleu_tokenizer)


def cutter(recipe: Recipe) -> Callable[[Sequence[Pair]], list[Pair]]:
    return partial(all_pieces, length=recipe.piece_length, cut=running_pieces if recipe.running_text else paired_pieces)


def length_limits(pairs: Sequence[Pair], tokenizers: TokenizerPair) -> tuple[float, dict[str, int]]:
    """The output tokens to allow for each source byte. An outlier raises the limit for its own source length alone."""
    lengths, tokens = np.array([(len(source), len(tokenizers.target_ids(target))) for source, target in pairs]).T
    ratios = tokens / (lengths + SPARE_STEPS)
    odd = ratios > OUTLIER_FACTOR * np.quantile(ratios, 0.95, method="lower")
    ratio = HEADROOM * float(ratios[~odd].max())
    longer = sorted(zip(lengths[odd], tokens[odd], strict=True))  # the longest target of each length comes last
    return ratio, {str(length): math.ceil(HEADROOM * count) for length, count in longer}


def build_sampler(config: Config, corpus: Corpus, sample: Sequence[Pair], tokenizers: TokenizerPair) -> Sampler:
    recipe, seed, pairs = config.recipe, config.seed, corpus.train
    large = len(sample) < len(pairs)
    if recipe.crops and recipe.batch_tokens:
        return CropSampler(pairs if large else sample, tokenizers, seed, recipe.batch_tokens, recipe.crops, sample)
    in_pieces, sizes = cutter(recipe), (recipe.batch_size, recipe.batch_tokens)
    if not large:
        return EpochSampler(Examples(in_pieces(sample), tokenizers), seed, *sizes, recipe.bucketed)
    if recipe.piece_length:
        pairs = derived(pairs, ("pieces", recipe.piece_length), in_pieces, "Cutting the lines into pieces")
    return LargeEpochSampler(*tokenized(pairs, tokenizers), seed, *sizes, recipe.bucketed)

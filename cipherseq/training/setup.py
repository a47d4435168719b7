"""From a config to all that a run is made of. Whatever is fitted is fitted on the training split alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from cipherseq.config.schema import Config
from cipherseq.data.corpus import Corpus, Pair, references_of, sample_of
from cipherseq.data.crops import CropSampler
from cipherseq.data.samplers import EpochSampler, Examples, Sampler, WindowSampler, padded_length, tokenized
from cipherseq.data.store import StoredRow, derived
from cipherseq.errors import require
from cipherseq.inference.predictor import Predictor
from cipherseq.metrics.words import bleu_tokenizer_for
from cipherseq.runs.build import build_model, own_tokenizer
from cipherseq.runs.corpora import build_corpus
from cipherseq.runs.folder import Description
from cipherseq.tasks import Task, task_for
from cipherseq.tokenizers.pair import TokenizerPair
from cipherseq.training.machine import within_memory
from cipherseq.training.vocabularies import fit_tokenizers, notices_on_sizes
from cipherseq.training.weights import build_paired, inherit_weights, notices_on, read_origin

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
        tokenizers = fit_tokenizers(config.tokenizer, corpus, sample, every_byte=not task_for(recipe).reads_source)
    torch.default_generator.manual_seed(seed)
    with within_memory():
        plainly = partial(build_model, config.model, tokenizers)
        model = build_paired(plainly, seed) if recipe.paired_init else plainly()
    require(
        not (model.needs_alignment and corpus.misaligned),
        f"The tagger gives one byte for each byte of the source, but {corpus.misaligned}. Use another model.",
    )
    notices += notices_on_sizes(config.tokenizer, model.needs_bytes)
    task = task_for(recipe, corpus.source_format, corpus.scored).fit(corpus, sample, tokenizers)
    if origin:
        inherit_weights(model, origin)  # with its patch tables
    else:
        pairs = task.examples(sample)
        model.fit(
            (tokenizers.source_ids(source) for source, _ in pairs),
            (tokenizers.target_ids(target) for _, target in pairs),
        )
    sampler = build_sampler(config, task, corpus, sample, tokenizers)
    notices += sampler.notices if isinstance(sampler, CropSampler) else []
    predictor = Predictor(model, tokenizers, task)
    bleu_tokenizer = bleu_tokenizer_for(references_of(corpus.test), recipe.bleu_tokenizer)
    return Setup(
        replace(corpus, notices=notices), predictor, task.sampler(sampler, tokenizers, seed), sample, bleu_tokenizer
    )


def build_sampler(
    config: Config, task: Task, corpus: Corpus, sample: Sequence[Pair], tokenizers: TokenizerPair
) -> Sampler:
    recipe, seed, pairs = config.recipe, config.seed, corpus.train
    large = len(sample) < len(pairs)
    if recipe.crops and recipe.batch_tokens:
        return CropSampler(pairs if large else sample, tokenizers, seed, recipe.batch_tokens, recipe.crops, sample)
    if recipe.windows and not task.reads_source and recipe.piece_length and recipe.batch_size:
        return WindowSampler(pairs, tokenizers, seed, recipe.piece_length, recipe.batch_size)
    # Sorting also gives every epoch the same number of batches under a token budget.
    bucketed = recipe.bucketed or recipe.batch_tokens is not None
    rows: Sequence[StoredRow]
    if large:
        if recipe.piece_length:
            pairs = derived(pairs, ("pieces", recipe.piece_length), task.pieces, "Cutting the lines into pieces")
        rows, lengths = tokenized(pairs, tokenizers)
    else:
        examples = Examples(task.pieces(sample), tokenizers)
        rows = list(examples) if bucketed else examples
        lengths = np.array([padded_length(row) for row in rows] if bucketed else [])
    return EpochSampler(rows, lengths if bucketed else None, seed, recipe.batch_size, recipe.batch_tokens, large)

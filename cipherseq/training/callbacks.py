"""What watches a run: its decoded lines and its validation curve."""

import time
from itertools import accumulate
from typing import Any, cast

from lightning import Callback, LightningModule, Trainer

from cipherseq.config.schema import DecodeSettings
from cipherseq.data.corpus import Pair, references_of
from cipherseq.inference.searching import Unbeatable
from cipherseq.metrics.summary import bleu_label
from cipherseq.terminal import terminal
from cipherseq.training.cost import Cost
from cipherseq.training.datamodule import HeldOut
from cipherseq.training.module import Seq2SeqModule, evaluating
from cipherseq.unknown_key.scores import MAIN_SET

CURVE_POINTS, FEWEST_STEPS_APART = 10, 10
CURVE_BYTES = 8_000


class DecodeMetrics(Callback):
    """Greedy decoding always, and beam search as well if `beam` is above 1."""

    def __init__(self, settings: DecodeSettings) -> None:
        self.validation_lines, self.validation_beam = settings.validation_lines, settings.validation_beam
        self.beam, self.samples = settings.beam, settings.samples

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: HeldOut, *_: Any, **__: Any
    ) -> None:
        module = cast(Seq2SeqModule, pl_module)
        pairs = batch.pairs[: self.validation_lines]
        if not pairs:
            return
        unbeatable: Unbeatable = {}
        greedy = module.evaluator.decode(pairs, 1, unbeatable)
        scores = {"val": module.evaluator.score(pairs, greedy)}
        module.description = module.description.changed(familiarity=module.evaluator.predictor.task.validated(greedy))
        if self.validation_beam and self.beam > 1:
            wide = module.evaluator.decode(pairs, self.beam, unbeatable)
            scores["val_beam"] = module.evaluator.score(pairs, wide)
        module.record({f"{stage}/{name}": value for stage in scores for name, value in scores[stage].items()})
        self._show(trainer, module, scores["val"], references_of(pairs), [output.text for output in greedy])

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: HeldOut, *_: Any, **__: Any
    ) -> None:
        module = cast(Seq2SeqModule, pl_module)
        if module.config.score_test != "all":
            return
        evaluator, results, references = module.evaluator, module.results, references_of(batch.pairs)
        unbeatable: Unbeatable = {}
        started = time.perf_counter()
        greedy = evaluator.decode(batch.pairs, 1, unbeatable)
        results["cost"]["decode_seconds"] = time.perf_counter() - started
        results["test"] |= evaluator.score(batch.pairs, greedy)
        results["diagnostics"]["wrong_length_outputs"] = sum(output.wrong_length for output in greedy)
        written = evaluator.predictor.task.written
        results["predictions"] = [
            {"source": written(source), "reference": reference, "prediction": output.text, "cut": output.cut}
            for (source, _), reference, output in zip(batch.pairs, references, greedy, strict=True)
        ]
        if self.beam > 1:
            wide = evaluator.decode(batch.pairs, self.beam, unbeatable)
            results["test_beam"] = {"beam": self.beam, **evaluator.score(batch.pairs, wide)}
            for row, output in zip(results["predictions"], wide, strict=True):
                row["beam_prediction"] = output.text
        module.greedy = {MAIN_SET: greedy}
        for name, pairs in batch.test_sets.items():
            further = evaluator.decode(pairs, 1)
            results["test_sets"][name] |= evaluator.score(pairs, further)
            module.greedy[name] = further
        self._show(trainer, module, results["test"], references, [output.text for output in greedy])

    def _show(
        self,
        trainer: Trainer,
        module: Seq2SeqModule,
        scores: dict[str, float],
        references: list[str],
        texts: list[str],
    ) -> None:
        if not trainer.is_global_zero:
            return
        stage = "Test" if trainer.testing else f"Step {trainer.global_step:,}"
        tokenizer = module.evaluator.bleu_tokenizer
        has_bleu = "bleu" not in module.description.protocol.unsuited(tokenizer)
        lines = [
            f"{stage}: {scores['sequence_accuracy']:.1%} of {scores['lines']:,} lines exact, "
            f"edit distance {scores['levenshtein']:.2f}" + f", {bleu_label(tokenizer)} {scores['bleu']:.1f}" * has_bleu
        ]
        samples = list(zip(references, texts, strict=True))[: self.samples]
        for reference, text in samples:
            lines += [f"  wanted {reference[:200]!r}", f"  got    {text[:200]!r}"]
        terminal().print("\n".join(lines), no_wrap=True, overflow="ellipsis")
        for logger in module.loggers:
            if samples and hasattr(logger, "log_samples"):
                pairs = (f"wanted {reference}\ngot    {text}" for reference, text in samples)
                logger.log_samples("\n\n".join(pairs), trainer.global_step)


class ValidationCurve(Callback):
    """The loss on the first few validation lines, often enough to draw a curve. It chooses no checkpoint."""

    def __init__(self, validation: list[Pair], cost: Cost) -> None:
        self.cost = cost
        characters = accumulate((len(target) for _, target in validation), initial=0)
        self.pairs = [pair for pair, before in zip(validation, characters, strict=False) if before < CURVE_BYTES]

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        module, step = cast(Seq2SeqModule, pl_module), trainer.global_step
        is_due = step % max(FEWEST_STEPS_APART, trainer.max_steps // CURVE_POINTS) == 0 or step == trainer.max_steps
        if is_due and (batch_idx + 1) % trainer.accumulate_grad_batches == 0:
            self.cost.pause(module.device)
            with evaluating(module.model):
                module.record({"val_start/bits_per_char": module.evaluator.loss(self.pairs)["bits_per_char"]})

"""Free-running decoding during validation and at test. A low teacher-forced loss does not prove it works."""

import time
from typing import Any, cast

from lightning import Callback, LightningModule, Trainer
from rich import get_console
from rich.text import Text

from cipherseq.config.schema import DecodeSettings
from cipherseq.inference.evaluator import references_of
from cipherseq.metrics.readings import MAIN_SET
from cipherseq.training.datamodule import HeldOut
from cipherseq.training.module import Seq2SeqModule


class DecodeMetrics(Callback):
    """Greedy decoding always, and beam search as well if `beam` is above 1."""

    def __init__(self, settings: DecodeSettings) -> None:
        self.validation_lines, self.validation_beam = settings.validation_lines, settings.validation_beam
        self.beam, self.samples, self.stepwise = settings.beam, settings.samples, settings.stepwise

    def on_validation_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: HeldOut, *_: Any, **__: Any
    ) -> None:
        module = cast(Seq2SeqModule, pl_module)
        pairs = batch.pairs[: self.validation_lines]
        if not pairs:
            return
        greedy = module.evaluator.decode(pairs, 1, self.stepwise)
        scores = {"val": module.evaluator.score(pairs, greedy)}
        if self.validation_beam and self.beam > 1:
            scores["val_beam"] = module.evaluator.score(pairs, module.evaluator.decode(pairs, self.beam, self.stepwise))
        module.record({f"{stage}/{name}": value for stage in scores for name, value in scores[stage].items()})
        self._show(trainer, module, scores["val"], references_of(pairs), [output.text for output in greedy])

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: HeldOut, *_: Any, **__: Any
    ) -> None:
        module = cast(Seq2SeqModule, pl_module)
        if module.description.config.score_test != "all":
            return
        evaluator, results, references = module.evaluator, module.results, references_of(batch.pairs)
        started = time.perf_counter()
        greedy = evaluator.decode(batch.pairs, 1, self.stepwise)
        results["cost"]["decode_seconds"] = time.perf_counter() - started
        results["test"] |= evaluator.score(batch.pairs, greedy)
        results["diagnostics"]["wrong_length_outputs"] = sum(output.wrong_length for output in greedy)
        results["predictions"] = [
            {"reference": reference, "prediction": output.text, "cut": output.cut}
            for reference, output in zip(references, greedy, strict=True)
        ]
        if self.beam > 1:
            wide = evaluator.decode(batch.pairs, self.beam, self.stepwise)
            results["test_beam"] = {"beam": self.beam, **evaluator.score(batch.pairs, wide)}
            for row, output in zip(results["predictions"], wide, strict=True):
                row["beam_prediction"] = output.text
        module.outputs = {MAIN_SET: [output.data for output in greedy]}
        for name, pairs in batch.test_sets.items():
            further = evaluator.decode(pairs, 1, self.stepwise)
            results["test_sets"][name] |= evaluator.score(pairs, further)
            module.outputs[name] = [output.data for output in further]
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
        lines = [
            f"{stage}: {scores['sequence_accuracy']:.1%} of {scores['lines']:,} lines exact, "
            f"edit distance {scores['levenshtein']:.2f}, BLEU {scores['bleu']:.1f}"
        ]
        samples = list(zip(references, texts, strict=True))[: self.samples]
        for reference, text in samples:
            lines += [f"  wanted {reference[:200]!r}", f"  got    {text[:200]!r}"]
        get_console().print(Text("\n".join(lines)), no_wrap=True, overflow="ellipsis")
        for logger in module.loggers:
            if samples and hasattr(logger, "log_samples"):
                pairs = (f"wanted {reference}\ngot    {text}" for reference, text in samples)
                logger.log_samples("\n\n".join(pairs), trainer.global_step)

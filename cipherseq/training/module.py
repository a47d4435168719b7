"""The LightningModule around a model: the training step and its loss, clipping, the rate, and the curves."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import torch
from lightning import LightningModule
from torch import Tensor, nn
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from cipherseq.config.components import foreign_targets
from cipherseq.data.corpus import Pair
from cipherseq.errors import CipherseqError
from cipherseq.inference.evaluator import Evaluator
from cipherseq.kernels.threads import THREADS
from cipherseq.nn.losses import collected_losses
from cipherseq.runs.folder import Description
from cipherseq.tasks.protocol import Output
from cipherseq.training.datamodule import Batch, HeldOut
from cipherseq.training.objectives import Inputs, Objective, check_objective


@dataclass(frozen=True)
class Optimisation:
    objective: Objective
    optimizer: Callable[..., torch.optim.Optimizer]  # (named parameters)
    schedule: Callable[[int], float]  # step -> share of the peak rate
    steps_per_epoch: float
    input_noise: nn.Module | None = None


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """For a look at the model that leaves training as it was."""
    modes = {part: part.training for part in model.modules()}
    model.eval()
    with torch.no_grad():
        yield
    for part, mode in modes.items():
        part.training = mode


class Seq2SeqModule(LightningModule):
    def __init__(self, evaluator: Evaluator, optimisation: Optimisation, description: Description) -> None:
        super().__init__()
        self.model = evaluator.predictor.model
        self.evaluator = replace(evaluator, spread=self._spread)
        self.optimisation = optimisation
        self.input_noise = optimisation.input_noise or nn.Identity()
        self.description, self.config = description, description.config
        compiled = self.config.trainer.compile
        self.logits = torch.compile(self.model.forward, dynamic=True) if compiled else self.model.forward
        self.curves: dict[int, dict[str, float]] = {}
        # What the test pass and the callbacks add to metrics.json.
        self.results: dict[str, Any] = {"test": {}, "diagnostics": {"unknown_symbols": {}}, "cost": {}}
        # The outputs for each test line, by the name of its test set. The test split has no name.
        self.forced: dict[str, list[Output]] = {}
        self.greedy: dict[str, list[Output]] = {}
        self.window = [0.0, 0, 0]  # nats, tokens and characters since the last point of the curve
        self.terms: dict[str, Tensor | float] = {}  # the sum over those tokens of each term that a part has added
        self.norms: list[float] = []  # of the gradient before clipping, at each step since then
        # Reading a tensor makes the host wait for the device, so these stay tensors until `read_back`.
        self.unread_losses: list[tuple[int, Tensor]] = []  # with their steps
        self.unread_norms: list[Tensor] = []
        self.latest_loss = math.nan  # a token, at the last point of the curve
        self.diverged_at = 0  # the first step whose loss is known not to be finite

    def on_train_batch_start(self, batch: Batch, batch_idx: int) -> None:
        THREADS.fit()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        objective, smoothing = self.optimisation.objective, self.config.recipe.label_smoothing
        if batch_idx == 0 and foreign_targets(self.config.recipe.objective):
            with evaluating(self.model):
                check_objective(objective, self.model, Inputs(batch.source, batch.target[:, :-1], batch.expected, 0.0))
        self._seed_randomness(batch_idx)
        inputs = Inputs(batch.source, self.input_noise(batch.target[:, :-1]), batch.expected, smoothing)
        with collected_losses() as terms:
            loss, nats = objective(self.logits, inputs)
        for name, value, weight in terms:  # each is a mean, so it counts once for each of the batch's tokens
            loss = loss + weight * batch.tokens * value.float()
            self.terms[name] = self.terms.get(name, 0.0) + batch.tokens * value.detach().float()
        self.unread_losses.append((self.global_step + 1, nats.detach()))
        self.window[1] += batch.tokens
        self.window[2] += batch.characters
        return loss * batch.share

    def configure_optimizers(self) -> torch.optim.Optimizer:
        for part in self.model.modules():
            if isinstance(part, nn.modules.conv._ConvNd) and not hasattr(part.weight, "role"):
                part.weight.role = "filter"  # type: ignore[attr-defined]
        try:
            optimizer = self.optimisation.optimizer(list(self.model.named_parameters()))
        except (ValueError, RuntimeError) as error:
            raise CipherseqError(f"The settings under recipe.optimizer do not work: {error}") from error
        self.peak_rates = [group["lr"] for group in optimizer.param_groups]
        return optimizer

    def configure_gradient_clipping(
        self, optimizer: torch.optim.Optimizer, gradient_clip_val: float | None = None, *_: Any, **__: Any
    ) -> None:
        """Lightning refuses to clip a fused optimiser under mixed precision, since it unscales only as it steps."""
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        if scaler and getattr(optimizer, "_step_supports_amp_scaling", False):
            scaler.unscale_(optimizer)
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        norm = get_total_norm([parameter.grad for parameter in parameters if parameter.grad is not None])
        if gradient_clip_val:
            clip_grads_with_norm_(parameters, gradient_clip_val, norm)
        self.unread_norms.append(norm)
        self._log_step(gradient_clip_val or math.inf)

    def _seed_randomness(self, batch_idx: int) -> None:
        """Seeding each batch afresh leaves no random state to save, and none for validation to disturb."""
        trainer = self.trainer
        place = (
            self.config.seed,
            trainer.global_step,
            batch_idx % trainer.accumulate_grad_batches,
            trainer.global_rank,
        )
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(hash(place))
        elif self.device.type == "mps":
            torch.mps.manual_seed(hash(place))
        else:
            torch.default_generator.manual_seed(hash(place))

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.rate_share = self.optimisation.schedule(self.global_step)
        for group, peak in zip(optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * self.rate_share

    def read_back(self) -> None:
        for step, nats in self.unread_losses:
            self.window[0] += nats.item()
            if not (self.diverged_at or math.isfinite(self.window[0])):
                self.diverged_at = step
        self.norms += filter(math.isfinite, map(float, self.unread_norms))  # under fp16, an overflow skips its step
        self.unread_losses, self.unread_norms = [], []

    def _log_step(self, limit: float) -> None:
        step = self.global_step + 1
        if step % self.config.trainer.log_every_n_steps and step != self.trainer.max_steps:
            return
        self.read_back()
        (nats, tokens, characters), self.window = self.window, [0.0, 0, 0]
        self.latest_loss = nats / tokens
        bits, rate = nats / math.log(2) / max(1, characters), self.peak_rates[0] * self.rate_share
        values = {"train/loss": self.latest_loss, "train/bits_per_char": bits, "learning_rate": rate}
        values |= {f"train/terms/{name}": float(total) / tokens for name, total in self.terms.items()}
        norms, self.norms, self.terms = self.norms, [], {}
        if norms:
            values |= {"train/gradient_norm": fmean(norms), "train/clipped_share": fmean(n > limit for n in norms)}
        self.record(values, step)

    def record(self, values: dict[str, float], step: int | None = None) -> None:
        """Add to this step's point on the curves, and tell the loggers."""
        step = self.global_step if step is None else step
        self.curves.setdefault(step, {"step": step, "epoch": step / self.optimisation.steps_per_epoch}).update(values)
        for logger in self.loggers:
            logger.log_metrics(values, step)

    def validation_step(self, split: HeldOut) -> None:
        self.record({f"val/{name}": value for name, value in self.evaluator.loss(split.pairs).items()})

    def test_step(self, split: HeldOut) -> None:
        self.results["test"] = self._test_loss(split.pairs, "")
        for name, pairs in split.test_sets.items():
            self.results.setdefault("test_sets", {})[name] = self._test_loss(pairs, name)
        diagnostics = {**self.evaluator.diagnostics(split.pairs), **self.evaluator.predictor.facts(split.pairs)}
        if self.config.score_test == "all" and self.evaluator.predictor.task.reads_source:
            diagnostics["shuffled_source_loss"] = self.evaluator.shuffled_loss(split.pairs, self.forced[""])
        self.results["diagnostics"] |= diagnostics

    def _test_loss(self, pairs: list[Pair], name: str) -> dict[str, float]:
        forced = self.forced[name] = self.evaluator.force(pairs)
        nats = [-output.log_probability for output in forced]
        self.results.setdefault("line_losses", {})[f"nats/{name}" if name else "nats"] = nats
        return self.evaluator.loss_of(pairs, forced) | {"lines": len(forced)}

    def _spread(self, work: Callable[[Sequence[Any]], list[Any]], items: Sequence[Any]) -> list[Any]:
        """Each rank takes every n-th item. It works in fp32, so that scores match those of `evaluate`."""
        ranks = self.trainer.world_size
        with torch.autocast(self.device.type, enabled=False):
            shares = [work(items[self.global_rank :: ranks])] * ranks
        if ranks > 1:
            torch.distributed.all_gather_object(shares, shares[0])
        return [shares[index % ranks][index // ranks] for index in range(len(items))]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.read_back()
        checkpoint["cipherseq"] = self.description.model_dump()
        checkpoint["curves"] = {"points": self.curves, "window": self.window, "norms": self.norms}
        checkpoint["curves"]["terms"] = {name: float(total) for name, total in self.terms.items()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves, self.window = checkpoint["curves"]["points"], checkpoint["curves"]["window"]
        self.norms, self.terms = checkpoint["curves"]["norms"], checkpoint["curves"]["terms"]

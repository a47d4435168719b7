"""From the command line of a study to its configs, and from one of its trials to that trial's config."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from pathlib import Path
from typing import Any

from cipherseq.config.compose import compose_quoted, launcher_settings, sweep_choices, typed
from cipherseq.config.labels import RATE, difference, losses_compare, shown, training_differences
from cipherseq.config.overrides import job_name, jobs_of, key_of, overrides_in, quote_literals
from cipherseq.config.schema import Config
from cipherseq.errors import require
from cipherseq.jobs.runner import Launcher
from cipherseq.limits import BUDGETS, MARGIN, MAX_STUDY_CONFIGS
from cipherseq.runs import records
from cipherseq.runs.checks import check_new_run
from cipherseq.runs.corpora import build_corpus
from cipherseq.runs.folder import read_config
from cipherseq.runs.recipes import config_for_its_data
from cipherseq.study.design import Trial
from cipherseq.study.folder import Study, StudyRecord
from cipherseq.study.planner import OPENING, Standing
from cipherseq.terminal import say

# They come first, so that the user's own overrides win.
DEFAULTS = ("++recipe.paired_init=true", "++callbacks.decode.beam=1")
OWN_SEEDS = "A study chooses its own seeds, as many as each comparison needs. Leave out the list of seeds."
DECODED_SEEDS = 3
PART_OF_A_TEXT = "++recipe.test_bytes=100000"  # every character counts, so more would hardly narrow an interval
NO_DECODING_IN_TRAINING = "++callbacks.decode.validation_lines=0"


def for_the_launcher(overrides: Sequence[str]) -> list[str]:
    launcher = [override for override in overrides if key_of(override).startswith("hydra")]
    for key in map(key_of, launcher):
        require(key.startswith(("hydra/launcher", "hydra.launcher.")), f"A study takes no {key}. Use --output.")
    return launcher


def choices_in(change: str, config_dir: Path | None) -> list[list[str]]:
    """The values of each of the settings that one --change makes together."""
    overrides = overrides_in(change)
    require(overrides, "--change takes KEY=A,B, or several settings for one config, as in 'KEY=A OTHER=B'.")
    require(len({*map(key_of, overrides)}) == len(overrides), f"--change {change!r} sets a key twice. Write KEY=A,B.")
    return sweep_choices(overrides, config_dir)


@dataclass(frozen=True)
class Request:
    """What the user typed."""

    configs: list[tuple[str, list[str]]]  # the name and the overrides of each, the base first
    launcher: list[str]  # the overrides that are for Hydra
    config_dir: Path | None
    across: str | None = None

    @classmethod
    def parse(cls, overrides: Sequence[str], config_dir: Path | None, changes: Sequence[str] = ()) -> "Request":
        """Each combination of the listed values is a config. With `changes`, those of each change are."""
        launcher = for_the_launcher(overrides)
        choices = sweep_choices([override for override in overrides if override not in launcher], config_dir)
        each = [choices_in(change, config_dir) for change in changes]
        for first, *others in choices:
            require(not others or key_of(first) != "seed", OWN_SEEDS)
            require(
                not others or not each, f"{key_of(first)} holds for all configs, so it takes one value. Use --change."
            )
        count = sum(math.prod(map(len, lists)) for lists in (choices, *each))
        require(count > 1, "A study compares configs, so it needs a list of values, as in experiment=c1,c2.")
        require(count <= MAX_STUDY_CONFIGS, f"That makes {count:,} configs, and the limit is {MAX_STUDY_CONFIGS}.")
        if each:
            (base,) = jobs_of(choices)
            changed = [(job_name(own), [*base, *own]) for lists in each for own in jobs_of(lists)]
            return cls([("base", base), *changed], launcher, config_dir)
        listed = jobs_of([values for values in choices if len(values) > 1])
        names = [job_name(own).replace("experiment=", "") for own in listed]
        return cls(list(zip(names, jobs_of(choices), strict=True)), launcher, config_dir)

    def within(self, setting: str, defaults: Sequence[str] = ()) -> "Request":
        """The same comparisons at one value of another setting. `defaults` give way to the user's overrides."""
        key, typed_keys = key_of(setting), {key_of(one) for _, overrides in self.configs for one in overrides}
        require(key != "seed", OWN_SEEDS)
        require(key not in typed_keys, f"The study runs across {key}, so {key} cannot be among its overrides too.")
        configs = [(name, [*defaults, *overrides, setting]) for name, overrides in self.configs]
        return replace(self, configs=configs, across=setting)

    def split(self, across: str | None, output: Path) -> dict[Path, "Request"]:
        """One study for each value of `across`, by its folder."""
        if across is None:
            return {output: self}
        is_one_setting = "=" in across and len(overrides_in(across)) == 1 and not for_the_launcher([across])
        require(is_one_setting, "--across takes KEY=A,B, as in model.width=64,128.")
        (settings,) = sweep_choices([across], self.config_dir)
        require(len(set(settings)) == len(settings), f"--across {across} names a value twice.")
        return {output / job_name([setting]): self.within(setting) for setting in settings}

    def launcher_in(self, folder: Path) -> Launcher:
        place = quote_literals([f"hydra.sweep.dir={folder}"])
        return Launcher(launcher_settings([*self.launcher, *place], self.config_dir))

    def config_of(self, overrides: Sequence[str]) -> Config:
        return typed(Config, compose_quoted(overrides, self.config_dir), overrides, warn=False)


def configs_of(request: Request) -> dict[str, Config]:
    configs: dict[str, Config] = {}
    models: set[str] = set()  # that recipe=auto has taken
    compose, say_once = partial(compose_quoted, config_dir=request.config_dir), cache(say)
    for name, overrides in request.configs:
        config = config_for_its_data(compose, [*DEFAULTS, *overrides], say_once)
        if "model" not in map(key_of, overrides):
            models.update(one for one in config.overrides if key_of(one) == "model")
        require(
            len(models) < 2, "The data would give these configs different models. Name one, as in model=transformer."
        )
        require(
            "__main__" not in config.code, "A study's trials are other processes, so put your classes in a .py file."
        )
        if not config.recipe.monitors_decoding:
            config = request.config_of([NO_DECODING_IN_TRAINING, *config.overrides])
        if (keys := config.recipe.keys) and keys.validation_length:
            # Whole lines are read with a loss of nearly 0, which decides nothing. The user's own value comes later.
            length = keys.test_length or keys.validation_length
            config = request.config_of([f"recipe.keys.test_length={length}", *config.overrides])
        if config.recipe.running_text:
            config = request.config_of([PART_OF_A_TEXT, *config.overrides])
        check_new_run(config)
        require(not config.dry_run and config.score_test != "none", "A study cannot take dry_run or score_test=none.")
        require("lr" in config.recipe.optimizer, f"A study needs a learning rate. Set {RATE}.")
        for other, earlier in configs.items():
            require(
                training_differences(config, earlier) or (config.data, config.seed) != (earlier.data, earlier.seed),
                f"{other} and {name} train the same model in the same way, so there is nothing to compare.",
            )
        configs[name] = config
    return configs


def common_fingerprint(configs: dict[str, Config]) -> str:
    """Losses compare only on the same test lines, cut in the same way."""
    (first, base), *others = configs.items()
    fingerprint = build_corpus(base).fingerprint
    for name, config in others:
        require(
            (config.recipe.piece_length, config.recipe.cut_at) == (base.recipe.piece_length, base.recipe.cut_at),
            f"{first} and {name} differ in recipe.piece_length or recipe.cut_at, so their losses do not compare.",
        )
        require(
            losses_compare(config, base),
            f"{first} and {name} have different vocabularies, and one of whole words never spells an unknown word, so "
            "their losses do not compare. Run a plain sweep, and compare its BLEU.",
        )
        require(
            (config.data, config.recipe.keys, config.recipe.test_bytes)
            == (base.data, base.recipe.keys, base.recipe.test_bytes)
            or build_corpus(config).fingerprint == fingerprint,
            f"{first} and {name} have different data, so their losses do not compare. Run a study for each corpus.",
        )
        require(
            config.recipe.bleu_tokenizer == base.recipe.bleu_tokenizer,
            f"{first} and {name} differ in recipe.bleu_tokenizer, so their scores do not compare.",
        )
        require(config.seed == base.seed, f"{first} and {name} set different seeds, so their runs cannot be paired.")
    return fingerprint


def steps_of(config: Config) -> int:
    """Where the recipe counts epochs, they depend on the batches."""
    if config.trainer.max_steps and not config.trainer.max_epochs:
        return config.trainer.max_steps
    from cipherseq.training.setup import build  # Lightning is slow to import
    from cipherseq.training.trainer import run_length

    return run_length(config.trainer, build(config).sampler).steps


def flags_of(
    budgets: Sequence[float] | None, margin: float | None, cost: str | None, no_tuning: bool
) -> dict[str, Any]:
    """Those that were given, as fields of a study's record. They may differ from one start to the next."""
    flags = {"budgets": sorted({*map(float, budgets or [])}), "margin": margin and float(margin), "cost": cost}
    return {name: value for name, value in flags.items() if value} | ({"tuned": False} if no_tuning else {})


def plan_study(request: Request, flags: Mapping[str, Any]) -> StudyRecord:
    configs = configs_of(request)
    rates_differ = any(training_differences(*pair) == [RATE] for pair in combinations(configs.values(), 2))
    tuned = flags.get("tuned", True) and not rates_differ and key_of(request.across or "") != RATE
    if flags.get("tuned", True) and not tuned:
        say("The rate is among the things compared, so no rate is tuned, and every config keeps its own.")
    return StudyRecord(
        configs=configs,
        fingerprint=common_fingerprint(configs),
        steps=list(map(steps_of, configs.values())),
        across=request.across,
        **{"budgets": list(BUDGETS), "margin": MARGIN, **flags, "tuned": tuned},
    )


def scaled(config: Config, budget: float) -> Iterator[str]:
    """The overrides for `budget` times the training. A schedule that counts epochs is stretched with it."""
    if steps := config.trainer.max_steps:
        yield f"++trainer.max_steps={max(1, round(budget * steps))}"
    if epochs := config.trainer.max_epochs:
        yield f"++trainer.max_epochs={budget * epochs}"
    for key, value in config.recipe.schedule.items():
        if key.endswith("_epochs") and isinstance(value, int | float):
            yield f"++recipe.schedule.{key}={budget * value}"


def wanted_of(study: Study, standing: Standing, trial: Trial) -> tuple[str, bool]:
    """Its `score_test` and its `keep_model`. Most runs need only a loss, and the opening ones are off the best rate."""
    if records.holds_run(study.folder_of(trial)):  # it may have begun under other flags
        begun = read_config(study.folder_of(trial))
        return begun.score_test, begun.keep_model
    planned, design = study.configs[trial.config], study.design
    earlier = {*(own for own, _ in standing.cells[trial[:2]].runs), *standing.wanted}
    number = sum(own[:2] == trial[:2] and own.seed < trial.seed for own in earlier) - design.tuned * len(OPENING)
    is_shown = trial.budget == design.shown and 0 <= number < DECODED_SEEDS
    decoded = is_shown and planned.score_test == "all"
    # Whether the base has learnt the task at all, and if it has not, who has.
    known = [score.unlearnt for own, score in standing.cells[0, trial.budget].sound if own.seed < trial.seed]
    asks_floor = (trial.config, number) == (0, 0) or (any(known) and "" not in known)
    keeps = planned.keep_model and (decoded or (is_shown and number == 0))
    return "all" if decoded or asks_floor else "loss", keeps


def trial_config(request: Request, study: Study, standing: Standing, trial: Trial) -> Config:
    planned = study.configs[trial.config]
    changed = difference(request.config_of(planned.overrides), planned)
    require(not changed, f"A file was edited while the study ran. It began with {changed}.")
    score_test, keep_model = wanted_of(study, standing, trial)
    own = [f"++{RATE}={trial.rate}", f"++seed={trial.seed}", f"++score_test={score_test}"]
    own += [f"++keep_model={shown(keep_model)}", *(scaled(planned, trial.budget) if trial.budget != 1 else [])]
    return request.config_of([*planned.overrides, *own])

"""From the command line of a study or an atlas to its configs, and from one of its trials to that trial's config."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from cipherseq.config.checks import check_new_run
from cipherseq.config.compose import compose_quoted, launcher_settings, sweep_choices, typed
from cipherseq.config.labels import RATE, changed_keys, difference, losses_compare, settings_of
from cipherseq.config.overrides import job_name, jobs_of, key_of, quote_literals, quoted
from cipherseq.config.schema import Config
from cipherseq.data.generated import generated
from cipherseq.errors import require
from cipherseq.jobs.runner import Launcher
from cipherseq.limits import MAX_STUDY_CONFIGS
from cipherseq.runs.build import build_corpus
from cipherseq.study.folder import Study, StudyRecord
from cipherseq.study.planner import LOOKS, Trial
from cipherseq.study.verdicts import MARGIN

# They come first, so that the user's own overrides win.
DEFAULTS = ("++recipe.paired_init=true", "++callbacks.decode.beam=1")
NO_DECODING_IN_TRAINING = "++callbacks.decode.validation_lines=0"


def for_the_launcher(overrides: Sequence[str]) -> list[str]:
    launcher = [override for override in overrides if key_of(override).startswith("hydra")]
    for key in map(key_of, launcher):
        require(key.startswith(("hydra/launcher", "hydra.launcher.")), f"A study takes no {key}. Use --output.")
    return launcher


@dataclass(frozen=True)
class Request:
    """What the user typed."""

    configs: list[tuple[str, list[str]]]  # the name and the overrides of each, the base first
    launcher: list[str]  # the overrides that are for Hydra
    config_dir: Path | None

    @classmethod
    def parse(cls, overrides: Sequence[str], config_dir: Path | None) -> "Request":
        launcher = for_the_launcher(overrides)
        choices = sweep_choices([override for override in overrides if override not in launcher], config_dir)
        count = math.prod(map(len, choices))
        require(
            all(len(values) == 1 or key_of(values[0]) != "seed" for values in choices),
            "A study chooses its own seeds, as many as each comparison needs. Leave out the list of seeds.",
        )
        require(count > 1, "A study compares configs, so it needs a list of values, as in experiment=c1,c2.")
        require(
            count <= MAX_STUDY_CONFIGS, f"These lists make {count:,} configs, and the limit is {MAX_STUDY_CONFIGS}."
        )
        listed = jobs_of([values for values in choices if len(values) > 1])
        names = [job_name(own).replace("experiment=", "") for own in listed]
        return cls(list(zip(names, jobs_of(choices), strict=True)), launcher, config_dir)

    def launcher_in(self, folder: Path) -> Launcher:
        place = quote_literals([f"hydra.sweep.dir={folder}"])
        return Launcher(launcher_settings([*self.launcher, *place], self.config_dir))

    def config_of(self, overrides: Sequence[str], warn: bool = False) -> Config:
        return typed(Config, compose_quoted(overrides, self.config_dir), overrides, warn)


def training_differences(first: Config, second: Config) -> list[str]:
    """How lines are decoded does not touch the loss, unless decoding chooses the checkpoint."""
    keys = changed_keys(settings_of(first), settings_of(second))
    return [key for key in keys if first.recipe.monitors_decoding or not key.startswith("callbacks.decode.")]


def configs_of(request: Request) -> dict[str, Config]:
    configs: dict[str, Config] = {}
    for name, overrides in request.configs:
        config = request.config_of([*DEFAULTS, *overrides], True)
        require(
            "__main__" not in config.code, "A study's trials are other processes, so put your classes in a .py file."
        )
        if not config.recipe.monitors_decoding:
            config = request.config_of([NO_DECODING_IN_TRAINING, *config.overrides])
        if (keys := config.recipe.keys) and keys.validation_length:
            # Whole lines are read with a loss of nearly 0, which decides nothing. The user's own value comes later.
            length = keys.test_length or keys.validation_length
            config = request.config_of([f"recipe.keys.test_length={length}", *config.overrides])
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
            (config.data, config.recipe.keys) == (base.data, base.recipe.keys)
            or build_corpus(config).fingerprint == fingerprint,
            f"{first} and {name} have different data, so their losses do not compare. Run a study for each corpus.",
        )
        require(
            config.recipe.bleu_tokenizer == base.recipe.bleu_tokenizer,
            f"{first} and {name} differ in recipe.bleu_tokenizer, so their scores do not compare.",
        )
        require(config.seed == base.seed, f"{first} and {name} set different seeds, so their runs cannot be paired.")
    return fingerprint


def plan_study(request: Request) -> StudyRecord:
    configs = configs_of(request)
    tuned = not any(training_differences(*pair) == [RATE] for pair in combinations(configs.values(), 2))
    return StudyRecord(configs=configs, fingerprint=common_fingerprint(configs), tuned=tuned, margin=MARGIN)


def trial_config(request: Request, study: Study, trial: Trial) -> Config:
    """Tuning never touches the test split. The first stage is decoded, and later ones need only their loss."""
    planned, stage = study.configs[trial.config], trial.seed - study.design.tuning_seed
    changed = difference(request.config_of(planned.overrides), planned)
    require(not changed, f"A file was edited while the study ran. It began with {changed}.")
    score_test = "none" if stage == 0 else "all" if stage <= LOOKS[0] and planned.score_test == "all" else "loss"
    own = [f"++{RATE}={trial.rate}", f"++seed={trial.seed}", f"++score_test={score_test}"]
    return request.config_of([*planned.overrides, *own])


ATLAS_STEPS = 200  # half the recipe's, so that an hour has room for several seeds


def atlas_request(task: str, overrides: Sequence[str], changes: Sequence[str], config_dir: Path | None) -> Request:
    """Each config changes one thing in C1. A generated task gets recipe=synthetic, and any other recipe=study."""
    launcher = for_the_launcher(overrides)
    common = sweep_choices([override for override in overrides if override not in launcher], config_dir)
    for first, *others in common:
        require(not others, f"The overrides hold for all configs, so {key_of(first)} takes one value. Use --change.")
        require(key_of(first) != "data", "An atlas has several corpora. Name them with --tasks.")
    target = compose_quoted([f"data={task}"], config_dir).data.get("_target_")
    is_generated = target == f"{generated.__module__}.{generated.__name__}"
    synthetic = ["recipe=synthetic", f"trainer.max_steps={ATLAS_STEPS}", f"++data.name={quoted(task)}"]
    recipe = synthetic if is_generated else []
    base = ["experiment=c1", f"data={task}", *recipe, *(first for (first,) in common)]
    each = [change for values in sweep_choices(changes, config_dir) for change in values]
    require(
        len(each) < MAX_STUDY_CONFIGS, f"That makes {len(each) + 1:,} configs, and the limit is {MAX_STUDY_CONFIGS}."
    )
    return Request([("base", base), *((job_name([change]), [*base, change]) for change in each)], launcher, config_dir)

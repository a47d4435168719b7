"""Names for configs, and what sets one apart from another. They come from resolved settings, so they cannot lie."""

from collections.abc import Sequence
from typing import Any

from cipherseq.config.components import OWN_TARGETS, foreign_targets
from cipherseq.config.overrides import key_of
from cipherseq.config.schema import PART_VALUES, Config
from cipherseq.config.size import FACTORS

Settings = dict[str, Any]  # by dotted key; a component's own key holds its name

SHORT_NAMES = {
    "MultiHeadAttention": "mha",
    "GroupedQueryAttention": "gqa",
    "ByteLatentTransformer": "blt",
    "LSTMSeq2Seq": "lstm",
    "FixedPatcher": "fixed",
    "SpacePatcher": "space",
    "SquaredReLU": "squared_relu",
    "EntropyPatcher": "entropy",
    "GatedDeltaRule": "delta",
    "Positional": "none",
    "Stack": "plain",
    "T5Bias": "t5",
    "PreNorm": "pre",
    "PostNorm": "post",
    "warmup_cosine": "cosine",
}
READ_THROUGH_OTHERS = ("recipe.tokenizer", "recipe.rope_base", "recipe.kv_heads")
C1 = {
    "model": "transformer",
    "model.positional": "sinusoidal",
    "model.attention": "mha",
    "model.norm": "layernorm",
    "model.ffn": "gelu",
    "model.residual": "pre",
    "model.mixer": "attention",
    "model.qk_norm": False,
    "model.convolution": None,
}
# Each of these labels stands for these components, also in the runs of earlier releases.
OUR_EXPERIMENTS: dict[str, tuple[str, Settings]] = {
    "c1": ("C1 base", C1),
    "c2": ("C2 RoPE", C1 | {"model.positional": "rope"}),
    "c3": ("C3 GQA", C1 | {"model.attention": "gqa"}),
    "c4": ("C4 RMSNorm", C1 | {"model.norm": "rmsnorm"}),
    "c5": ("C5 BLT", C1 | {"model": "blt", "tokenizer.kind": "bytes"}),
    "prose": ("Base", C1 | {"model": "decoder"}),
}
MACHINE = ("trainer.accelerator", "trainer.precision", "trainer.compile")  # these may change when a run resumes
# These do not change what a trained model computes.
FREE_OF_WEIGHTS = {"dropout", "attention_dropout", "ngram_dropout", "fused", "cache"}
FREE_OF_WEIGHTS |= {"embedding_init", "init_range", "ratio_weight", "sample_mb"}
PART_DEFAULTS = {f"model.{name}": field.default for name, field in PART_VALUES.items()} | {"model.stack": "plain"}
MOST_IN_A_LABEL = 3
RATE, POSITIONS = "recipe.optimizer.lr", "model.position_unit"


def short_name(target: str) -> str:
    name = target.rpartition(".")[2]
    return SHORT_NAMES.get(name, name.lower())


def flattened(node: Any, path: str = "") -> Settings:
    if not isinstance(node, dict):
        return {path: node}
    found: Settings = {}
    if target := node.get("_target_"):
        found[path] = short_name(target) if target in OWN_TARGETS else target
    for key, child in node.items():
        if key not in ("_target_", "_partial_"):
            found |= flattened(child, f"{path}.{key}".lstrip("."))
    return found


def settings_of(config: Config) -> Settings:
    """Only those that have an effect."""
    settings = flattened(config.learning_settings())
    if "model.residual" in settings:  # a run from before a setting existed had its default
        settings |= {key: settings.get(key, default) for key, default in PART_DEFAULTS.items()}
    if "origin" in settings:
        settings["init_from"] = settings.pop("origin")
    unread = {"bytes": config.tokenizer.known().keys() - {"kind"}, "own": {"kind"}}
    unused = [f"tokenizer.{key}" for key in unread.get(config.tokenizer.kind, ())]
    return {key: value for key, value in settings.items() if key not in (*READ_THROUGH_OTHERS, *unused)}


def shown(value: Any) -> str:
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def changed_keys(ours: Settings, base: Settings) -> list[str]:
    """Components come first, since they explain the most."""
    keys = [key for key in ours | base if ours.get(key) != base.get(key)]
    return sorted(keys, key=lambda key: (not isinstance(ours.get(key) or base.get(key), str), key[:5] != "model"))


def training_differences(first: Config, second: Config) -> list[str]:
    """How lines are decoded does not touch the loss, unless decoding chooses the checkpoint."""
    keys = changed_keys(settings_of(first), settings_of(second))
    return [key for key in keys if first.recipe.monitors_decoding or not key.startswith("callbacks.decode.")]


def difference(config: Config, earlier: Config, on_any_machine: bool = False) -> str:
    """What a stored run had in place of one of this config's settings, or nothing if it is the same run."""
    also = {"seed", "score_test", "keep_model"}
    ours, theirs = (settings_of(one) | one.model_dump(include=also) for one in (config, earlier))
    for key in changed_keys(ours, theirs):
        if on_any_machine and key in MACHINE:
            continue
        if not key.startswith("code."):
            return f"{key}={shown(theirs.get(key))}"
        if earlier.code:  # an older run may have kept no digests
            return f"other code in {key.removeprefix('code.')}"
    return ""


def losses_compare(first: Config, second: Config) -> bool:
    """A word vocabulary pays for an unknown word as for one token, and never spells it."""
    return first.tokenizer == second.tokenizer or "words" not in (first.tokenizer.kind, second.tokenizer.kind)


def chosen_files(config: Config) -> dict[str, str]:
    """By dotted key. A run of an earlier release recorded only what was typed."""
    chosen = config.choices or [one for one in config.overrides if "=" in one]
    return {key_of(one).replace("/", "."): one.partition("=")[2] for one in chosen}


def experiment_of(config: Config) -> tuple[str, Settings]:
    """Its experiment's name. One of ours also has its components, and loses the name if one of those is replaced."""
    chosen = chosen_files(config)
    if (file := chosen.get("experiment", "")) in OUR_EXPERIMENTS:
        label, components = OUR_EXPERIMENTS[file]
        return (label, components) if components.items() <= settings_of(config).items() else ("", {})
    if not (file and config.choices):
        return "", {}
    label = chosen.get("hydra.job.name", file)
    is_inherited = label in dict(OUR_EXPERIMENTS.values())  # by a file that copies or extends one of ours
    return file if is_inherited else label, {}


def as_typed(config: Config, settings: Settings) -> Settings:
    """A component of the user's own goes by the name of its file in `conf`, where one was chosen."""
    foreign = foreign_targets(config.learning_settings())
    # Files whose `_target_` was replaced.
    ours = {*map(short_name, OWN_TARGETS), "auto", "bpe", "bytes", "characters", "words"}
    chosen = {key: name for key, name in chosen_files(config).items() if name not in ours and "{" not in name}
    return settings | {key: name for key, name in chosen.items() if settings.get(key) in foreign}


def was_typed(key: str, overrides: Sequence[str]) -> bool:
    return any(f"{key}.".startswith(f"{key_of(one).replace('/', '.')}.") for one in overrides)


def label_from(name: str, keys: Sequence[str], settings: Settings) -> str:
    parts = [f"{key.removeprefix('model.')}={shown(settings.get(key))}" for key in keys[:MOST_IN_A_LABEL]]
    if len(keys) > MOST_IN_A_LABEL:
        parts.append(f"and {len(keys) - MOST_IN_A_LABEL} more")
    return ", ".join(filter(None, [name, *parts])) or "default"


def telling_keys(index: int, settings: Sequence[Settings]) -> list[str]:
    """Those that differ from the base's, without the ones that merely come with another component."""
    ours, base = settings[index], settings[0]
    changed = changed_keys(ours, base)

    def apart_from_code(own: Settings) -> Settings:
        return {key: value for key, value in own.items() if not key.startswith("code.")}

    def comes_with_another(key: str) -> bool:
        if key.startswith("code."):  # a digest is of the parts that a config uses, so it tells only twins apart
            return all(
                other.get(key) == ours.get(key) for other in settings if apart_from_code(other) == apart_from_code(ours)
            )
        if key in ours and key in base:
            return False
        owner = key.rpartition(".")[0]
        alike = [other for other in settings if other.get(owner) == ours.get(owner)]
        follows = key.startswith("tokenizer.") or any(key.startswith(f"{other}.") for other in changed)
        return follows and len(changed) > 1 and len({shown(other[key]) for other in alike if key in other}) < 2

    return [key for key in changed if not comes_with_another(key)]


def by_size(config: Config, settings: Settings) -> Settings:
    """With `size` in the place of all that follows from it."""
    sized = (key for key in settings.keys() - map(key_of, config.overrides) if key.rpartition(".")[2] in FACTORS)
    return {"size": config.size} | settings | dict.fromkeys(sized, "by size")


def labels_of(configs: Sequence[Config], tuned: bool = False) -> list[str]:
    """The base is first. Each other config is named by what it changes, and the base by what those replace."""
    settings, named = list(map(settings_of, configs)), list(map(experiment_of, configs))
    if tuned:  # the rate that was given is not the one that is used
        settings = [own | {RATE: None} for own in settings]
    if len({config.size for config in configs}) > 1:
        settings = list(map(by_size, configs, settings))
    keys = [telling_keys(index, settings) for index in range(len(configs))]
    if not named[0][0]:
        every = list(dict.fromkeys(key for own in keys for key in own))
        keys[0] = [key for key in every if key in settings[0]] or every
    else:  # beside a namesake, it also shows what was overridden
        namesakes = (own for own, one in zip(keys, named, strict=True) if one == named[0])
        every = list(dict.fromkeys(key for own in namesakes for key in own if key in settings[0]))
        keys[0] = [key for key in every if was_typed(key, configs[0].overrides)]
    labels: list[str] = []
    has_own_files = any(name and not components for name, components in named)
    for config, (name, components), own, values in zip(configs, named, keys, settings, strict=True):
        implied = set(components)
        if name and has_own_files:  # a file stands for all that it sets, unless that varies among its runs
            alike = [other for other, one in zip(settings, named, strict=True) if one[0] == name]
            extra = list({*config.overrides} ^ {*configs[0].overrides})
            same = (key for key in own if all(other.get(key) == values.get(key) for other in alike))
            implied |= {key for key in same if not was_typed(key, extra)}
        if "model" in own and POSITIONS not in map(key_of, config.overrides):  # each model has its own
            implied.add(POSITIONS)
        label = label_from(name, [key for key in own if key not in implied], as_typed(config, values))
        labels.append(label if label not in labels else f"{label} ({len(labels) + 1})")
    return labels

"""Names for configs, and what sets one apart from another. They come from resolved settings, so they cannot lie."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from cipherseq.config import config_folder
from cipherseq.config.components import OWN_TARGETS, foreign_targets
from cipherseq.config.overrides import key_of
from cipherseq.config.schema import Config

Settings = dict[str, Any]  # by dotted key; a component's own key holds its name

SHORT_NAMES = {
    "MultiHeadAttention": "mha",
    "GroupedQueryAttention": "gqa",
    "ByteLatentTransformer": "blt",
    "LSTMSeq2Seq": "lstm",
    "FixedPatcher": "fixed",
    "EntropyPatcher": "entropy",
    "GatedDeltaRule": "delta",
    "Positional": "none",
    "T5Bias": "t5",
    "PreNorm": "pre",
    "PostNorm": "post",
    "warmup_cosine": "cosine",
}
READ_THROUGH_OTHERS = ("recipe.tokenizer", "recipe.rope_base", "recipe.kv_heads")
SWITCHES = ("qk_norm", "convolution")  # components that are settings
MOST_IN_A_LABEL = 3
RATE, POSITIONS = "recipe.optimizer.lr", "model.position_unit"


def flattened(node: Any, path: str = "") -> Settings:
    if not isinstance(node, dict):
        return {path: node}
    found: Settings = {}
    if target := node.get("_target_"):
        name = target.rpartition(".")[2]
        found[path] = SHORT_NAMES.get(name, name.lower()) if target in OWN_TARGETS else target
    for key, child in node.items():
        if key not in ("_target_", "_partial_"):
            found |= flattened(child, f"{path}.{key}".lstrip("."))
    return found


def settings_of(config: Config) -> Settings:
    """Only those that have an effect."""
    settings = flattened(config.learning_settings())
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


def difference(config: Config, earlier: Config) -> str:
    """What a stored run had in place of one of this config's settings, or nothing if it is the same run."""
    also = {"seed", "score_test", "keep_model"}
    ours, theirs = (settings_of(one) | one.model_dump(include=also) for one in (config, earlier))
    for key in changed_keys(ours, theirs):
        if not key.startswith("code."):
            return f"{key}={shown(theirs.get(key))}"
        if earlier.code:  # an older run may have kept no digests
            return f"other code in {key.removeprefix('code.')}"
    return ""


def losses_compare(first: Config, second: Config) -> bool:
    """A word vocabulary pays for an unknown word as for one token, and never spells it."""
    return first.tokenizer == second.tokenizer or "words" not in (first.tokenizer.kind, second.tokenizer.kind)


@cache
def experiments() -> dict[str, tuple[str, Settings]]:
    """For each file of conf/experiment: its label, and the model and components that it chooses or leaves."""

    def read(name: str) -> tuple[dict[str, Any], Settings]:
        content = yaml.safe_load(Path(config_folder(), f"{name}.yaml").read_bytes())
        return content, {
            key: value for one in content["defaults"] if isinstance(one, dict) for key, value in one.items()
        }

    found = {}
    for file in Path(config_folder(), "experiment").glob("*.yaml"):
        experiment, chosen = read(f"experiment/{file.stem}")
        model, groups = read(f"model/{chosen['override /model']}")
        components = {"model": chosen["override /model"]} | {f"model.{key}": model[key] for key in SWITCHES}
        for group in ("positional", "attention", "norm", "ffn", "residual", "mixer"):
            components[f"model.{group}"] = chosen.get(f"override /model/{group}", groups[group])
        if kind := groups.get("override /tokenizer@_global_.tokenizer"):
            components["tokenizer.kind"] = kind
        found[file.stem] = experiment["hydra"]["job"]["name"], components
    return found


def experiment_of(config: Config) -> tuple[str, Settings]:
    """Its experiment's name and components, unless an override has replaced one of those."""
    settings = settings_of(config)
    for name, (label, components) in experiments().items():
        if f"experiment={name}" in config.overrides and components.items() <= settings.items():
            return label, components
    return "", {}


def as_typed(config: Config, settings: Settings) -> Settings:
    """A component of the user's own goes by the name of its file in `conf`, where one was chosen."""
    chosen = {key_of(one).replace("/", "."): one.partition("=")[2] for one in config.overrides if "=" in one}
    foreign = foreign_targets(config.learning_settings())
    return settings | {key: name for key, name in chosen.items() if settings.get(key) in foreign and "{" not in name}


def label_from(name: str, keys: Sequence[str], settings: Settings) -> str:
    parts = [f"{key.removeprefix('model.')}={shown(settings.get(key))}" for key in keys[:MOST_IN_A_LABEL]]
    if len(keys) > MOST_IN_A_LABEL:
        parts.append(f"and {len(keys) - MOST_IN_A_LABEL} more")
    return ", ".join(filter(None, [name, *parts])) or "default"


def telling_keys(index: int, settings: Sequence[Settings]) -> list[str]:
    """Those that differ from the base's, without the ones that merely come with another component."""
    ours, base = settings[index], settings[0]
    changed = changed_keys(ours, base)

    def comes_with_another(key: str) -> bool:
        if key in ours and key in base:
            return False
        owner = key.removeprefix("code.").rpartition(".")[0]
        alike = [other for other in settings if other.get(owner) == ours.get(owner)]
        follows = key.startswith(("code.", "tokenizer.")) or any(key.startswith(f"{other}.") for other in changed)
        return follows and len(changed) > 1 and len({shown(other[key]) for other in alike if key in other}) < 2

    return [key for key in changed if not comes_with_another(key)]


def labels_of(configs: Sequence[Config], tuned: bool = False) -> list[str]:
    """The base is first. Each other config is named by what it changes, and the base by what those replace."""
    settings, named = list(map(settings_of, configs)), list(map(experiment_of, configs))
    if tuned:  # the rate that was given is not the one that is used
        settings = [own | {RATE: None} for own in settings]
    keys = [telling_keys(index, settings) for index in range(len(configs))]
    if not named[0][0]:
        every = list(dict.fromkeys(key for own in keys for key in own))
        keys[0] = [key for key in every if key in settings[0]] or every
    else:  # beside a namesake, it also shows what was overridden
        typed = [key_of(override).replace("/", ".") for override in configs[0].overrides]
        namesakes = (own for own, one in zip(keys, named, strict=True) if one == named[0])
        every = list(dict.fromkeys(key for own in namesakes for key in own if key in settings[0]))
        keys[0] = [key for key in every if any(f"{key}.".startswith(f"{start}.") for start in typed)]
    labels: list[str] = []
    for config, (name, components), own, values in zip(configs, named, keys, settings, strict=True):
        implied = set(components)
        if "model" in own and POSITIONS not in map(key_of, config.overrides):  # each model's preset has its own
            implied.add(POSITIONS)
        label = label_from(name, [key for key in own if key not in implied], as_typed(config, values))
        labels.append(label if label not in labels else f"{label} ({len(labels) + 1})")
    return labels

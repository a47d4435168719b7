"""The dial `size`, and the shape that a recipe gives each family of models.

The files of `conf/` ask for both by name, as in `width: ${shape:64}`. So a file that builds on another inherits them,
and a plain value, from a file or the command line, takes their place.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from cipherseq.errors import require

# For the sizes 0 to 3. Heads grow with the width, so a head keeps its own.
WIDER, DEEPER, LONGER = (0.5, 1, 1.5, 2.5), (0.5, 1, 1.5, 2), (0.5, 1, 1.5, 2)
FACTORS: dict[str, Sequence[float]] = (
    dict.fromkeys(("width", "heads", "feedforward", "local_width", "local_heads", "local_feedforward", "cells"), WIDER)
    | dict.fromkeys(("layers", "encoder_layers", "decoder_layers", "local_layers", "source_layers"), DEEPER)
    | dict.fromkeys(("max_steps", "max_epochs", "val_check_interval"), LONGER)
    | {"lr": [factor**-0.5 for factor in WIDER]}
)
# The keys that the models' files leave to the recipe.
SHAPED = {key for key, factors in FACTORS.items() if factors is WIDER or key.endswith("layers")}
SHAPED |= {"convolution", "dropout", "attention_dropout", "window", "position_unit", "tie_embeddings", "pooling"}
SHAPED |= {"blind_start", "bits", "key_lengths", "init_range", "ngram_sizes", "ngram_buckets", "ngram_dropout"}
UNCOUNTED = 1_000_000  # characters, for a corpus in a pipe


def sized(value: Any, *, _node_: Any, _root_: Any) -> Any:
    """`value` is that of size 1, and the key says how it grows. A table by size can make exceptions to that."""
    size, factors = _root_.size, FACTORS.get(_node_._key())
    if isinstance(value, Mapping):
        if size in value:
            return value[size]
        value = value[1]
    if size == 1 or not (value and factors):
        return value
    return math.ceil(value * factors[size]) if isinstance(value, int) else float(f"{value * factors[size]:.3g}")


def family_of(composed: Any) -> str | None:
    return composed.model.get("family")


def shape(otherwise: Any, *, _node_: Any, _root_: Any) -> Any:
    table = _root_.get("shapes", {}).get(family_of(_root_) or "", {})
    return sized(table.get(_node_._key(), otherwise), _node_=_node_, _root_=_root_)


def by_family(otherwise: Any, values: dict[str | None, Any], *, _root_: Any) -> Any:
    return values.get(family_of(_root_), otherwise)


def by_corpus(values: dict[int, Any], *, _root_: Any) -> Any:
    """The value under the largest number of characters that the corpus reaches."""
    characters = _root_.shapes.characters
    return values[max(least for least in values if least <= (UNCOUNTED if characters is None else characters))]


def check_size(composed: Any) -> None:
    size = composed.get("size", 1)
    require(type(size) is int and 0 <= size < len(WIDER), f"size must be 0, 1, 2 or 3, not {size!r}.")
    characters = composed.get("shapes", {}).get("characters") or 0
    require(type(characters) is int and characters >= 0, f"shapes.characters must be a count, not {characters!r}.")
    require(
        size == 1 or not composed.get("shapes", {}).get("one_size"),
        "This recipe is a published setting, and has only one size.",
    )


def drop_shapes(config: dict[str, Any], overrides: Sequence[str]) -> None:
    """A resolved config holds the values that came of them. So it is the same however those were reached."""
    for family, table in config.pop("shapes", {}).items():
        for key in table if isinstance(table, dict) else ():
            require(key in SHAPED, f"No model reads shapes.{family}.{key}. Set model.{key} itself.")
    model, recipe = config.get("model"), config.get("recipe")
    if isinstance(model, dict):
        model.pop("family", None)
    if isinstance(recipe, dict) and isinstance(crops := recipe.get("crops"), dict):
        typed = any(one.lstrip("+").startswith("recipe.crops") for one in overrides)
        recipe["crops"] = crops if typed or crops.get("shortest") or crops.get("longest") else None

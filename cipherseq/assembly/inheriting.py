"""`init_from`: a new run that starts from the weights and the tokenizers of a stored model."""

from cipherseq.config.labels import Settings, settings_of, shown, telling_keys
from cipherseq.config.origin import origin_of
from cipherseq.config.schema import Config
from cipherseq.config.values import GROUPS
from cipherseq.data.corpus import Pair
from cipherseq.errors import CipherseqError, require
from cipherseq.models.base import Model
from cipherseq.protocol import UNK
from cipherseq.store.checkpoints import Stored
from cipherseq.store.models import read_stored
from cipherseq.tokenizers.pair import TokenizerPair

# These do not change what a trained model computes.
FREE = ("dropout", "attention_dropout", "fused", "cache", "embedding_init", "init_range", "sample_mb")


def meaning_of_weights(config: Config) -> Settings:
    return {
        key: value and "[SHORTEST,LONGEST]" if key == "model.key_lengths" else value  # the pooling has no weights
        for key, value in settings_of(config).items()
        if key.startswith(("model", "tokenizer")) and key.partition(".")[2] not in FREE
    }


def read_origin(config: Config) -> Stored:
    path = config.init_from
    require(
        origin_of(path) == config.origin, f"The weights of init_from={path} have changed since this run was set up."
    )
    stored = read_stored(path)
    ours, theirs = meaning_of_weights(config), meaning_of_weights(stored.description.config)
    keys = telling_keys(1, [ours, theirs])
    keys = ["model"] if "model" in keys else keys  # another model has other defaults

    def settings(side: Settings) -> str:
        return " ".join(f"{key.replace('.', '/') if key in GROUPS else key}={shown(side.get(key))}" for key in keys)

    require(
        not keys,
        f"init_from={path} was trained with {settings(theirs)}, and this run has {settings(ours)}. "
        "Its weights mean something only under its own settings, so give those.",
    )
    return stored


def inherit_weights(model: Model, origin: Stored) -> None:
    try:
        model.load_state_dict(origin.weights)
    except RuntimeError as error:
        raise CipherseqError(f"The weights of {origin.path} do not fit: {' '.join(str(error).split())}") from error


def notices_on(origin: Stored, pairs: list[Pair], tokenizers: TokenizerPair) -> list[str]:
    notices = [f"Starting from the weights and the tokenizers of {origin.path}."]
    unknown = sum((tokenizers.source_ids(s) + tokenizers.target_ids(t)).count(UNK) for s, t in pairs)
    if unknown:
        notices.append(
            f"Warning: {unknown:,} symbols of the training lines are not in its vocabulary, and count as UNK."
        )
    return notices

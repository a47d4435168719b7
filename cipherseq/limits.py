"""Sizes past which input is refused before anything is allocated for it."""

from cipherseq.errors import require

MAX_LINE_BYTES = 100_000
MAX_OUTPUT_TOKENS = MAX_LINE_BYTES + 1
MAX_GENERATED_BYTES = 100_000_000
MAX_SAMPLED_CHARACTERS = 100_000
MAX_BEAM = 1_000
MAX_KEY_BYTES = 64  # of a random key
MAX_CROP_TOKENS = 2**24
MAX_EPOCHS = 10**15
MAX_LISTED_VALUES = 10_000
BUDGET_RANGE = (0.01, 100)  # multiples of a config's steps
BUDGETS, MARGIN, MINUTES = (0.5, 1.0, 2.0), 0.2, 60  # of a study, unless its flags say otherwise
COSTS = ("arithmetic", "steps", "time")
MAX_STUDY_CONFIGS = 64
MAX_MODEL_SIZES = (
    dict.fromkeys(("width", "local_width", "cells"), 16_384)
    | dict.fromkeys(("feedforward", "local_feedforward"), 131_072)
    | dict.fromkeys(("layers", "encoder_layers", "decoder_layers", "local_layers", "source_layers"), 256)
    | {"convolution": 64}
)
BLEU_TOKENIZERS = ("auto", "13a", "intl", "zh", "char", "none")  # those of sacreBLEU that need nothing else
EXPORT_FORMATS = ("cipherseq", "ctranslate2")
RAISE_THE_LIMIT = "--max-length raises it, or max_length= in Python, or callbacks.decode.max_length in training."


def check_line(line: bytes, where: str) -> None:
    require(
        len(line) <= MAX_LINE_BYTES,
        f"{where}: {len(line):,} bytes is past the limit of {MAX_LINE_BYTES:,} a line. Split the line.",
    )


def check_search(beam: int, n_best: int = 1, max_length: int | None = None) -> None:
    require(
        max_length is None or 1 <= max_length <= MAX_OUTPUT_TOKENS,
        f"The length limit must be between 1 and {MAX_OUTPUT_TOKENS:,} tokens, not {max_length}.",
    )
    require(1 <= beam <= MAX_BEAM, f"The beam must be between 1 and {MAX_BEAM:,}, not {beam:,}.")
    require(1 <= n_best <= beam, f"n-best must be between 1 and the beam size ({beam}), not {n_best}.")

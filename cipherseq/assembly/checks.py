"""Refuses a config that makes no sense, before any work is done."""

from collections.abc import Callable
from typing import Any

from cipherseq.errors import require
from cipherseq.limits import MAX_BEAM
from cipherseq.records import Record

MISSING = object()
Rule = tuple[str, Callable[[Any], bool]]


def whole(value: Any, least: int) -> bool:
    return type(value) is int and value >= least


def number(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < float("inf")


COUNT: Rule = ("a whole number, 1 or more", lambda value: whole(value, 1))
COUNT_OR_NULL: Rule = ("a whole number, 1 or more, or null", lambda value: value is None or whole(value, 1))
WHOLE: Rule = ("a whole number, 0 or more", lambda value: whole(value, 0) and value < 2**63)
WHOLE_OR_NULL: Rule = ("a whole number, 0 or more, or null", lambda value: value is None or whole(value, 0))
NUMBER: Rule = ("a number, 0 or more", number)
POSITIVE: Rule = ("a number above 0", lambda value: number(value) and value > 0)
POSITIVE_OR_NULL: Rule = ("a number above 0, or null", lambda value: value is None or POSITIVE[1](value))
SHARE: Rule = ("a number from 0 to 1", lambda value: number(value) and value <= 1)
RATE: Rule = ("a number from 0 up to, but not, 1", lambda value: number(value) and value < 1)
SWITCH: Rule = ("true or false", lambda value: type(value) is bool)
BEAM: Rule = (f"a whole number from 1 to {MAX_BEAM:,}", lambda value: whole(value, 1) and value <= MAX_BEAM)
SIZES: Rule = (
    "a list such as [3,4,5]",
    lambda value: isinstance(value, list) and all(whole(n, 1) for n in value),
)
LOSS_UNIT: Rule = ("token or sentence", lambda value: value in ("token", "sentence"))

PRECISION: Rule = ("32-true or bf16-mixed", lambda value: value in (32, "32", "32-true", "bf16-mixed"))
BETAS: Rule = (
    "two numbers below 1, such as [0.9,0.98]",
    lambda value: isinstance(value, list) and len(value) == 2 and all(map(RATE[1], value)),
)
CROPS: Rule = ("null or a table of settings", lambda value: value is None or isinstance(value, dict))
DECODED = ("bleu", "chrf", "sequence_accuracy", "bit_accuracy", "levenshtein", "rouge1", "rouge2", "rougeL")
MONITORS = tuple(f"val/{name}" for name in ("loss", "bits_per_char", *DECODED))
MONITOR: Rule = (f"one of {', '.join(MONITORS)}", lambda value: value in MONITORS)

RULES = {
    COUNT: """model.width model.heads model.feedforward model.encoder_layers model.decoder_layers model.layers
        model.cells model.local_width model.local_heads model.local_feedforward model.local_layers
        model.ngram_buckets model.attention.kv_heads model.patcher.size model.patcher.longest
        recipe.crops.shortest recipe.crops.longest trainer.accumulate_grad_batches trainer.num_nodes
        trainer.devices trainer.log_every_n_steps callbacks.cost.sample_every""",
    COUNT_OR_NULL: """threads model.window model.source_layers tokenizer.source_size tokenizer.target_size data.lines
        data.validation_size data.test_size recipe.batch_size recipe.batch_tokens recipe.piece_length
        recipe.cut_at recipe.patience trainer.max_steps trainer.val_check_interval""",
    WHOLE: "seed data.seed recipe.schedule.warmup_steps callbacks.decode.samples",
    WHOLE_OR_NULL: "callbacks.decode.validation_lines",
    NUMBER: """recipe.optimizer.weight_decay recipe.optimizer.momentum recipe.schedule.after_epochs
        callbacks.checkpoint.every_seconds""",
    POSITIVE: """recipe.optimizer.lr recipe.schedule.every_epochs model.init_range model.positional.base
        model.patcher.mean_length""",
    POSITIVE_OR_NULL: "trainer.max_epochs trainer.gradient_clip_val",
    SHARE: "recipe.crops.ragged recipe.crops.at_start recipe.crops.at_end recipe.crops.rare",
    RATE: "model.dropout model.attention_dropout recipe.label_smoothing",
    SWITCH: """dry_run model.fused model.reverse_source model.source_bytes model.blind_start tokenizer.shared
        recipe.bucketed trainer.compile callbacks.decode.validation_beam""",
    BEAM: "callbacks.decode.beam",
    SIZES: "model.ngram_sizes",
    LOSS_UNIT: "recipe.loss_per",
    BETAS: "recipe.optimizer.betas",
    CROPS: "recipe.crops",
    PRECISION: "trainer.precision",
    MONITOR: "recipe.monitor",
}
GROUPS = ("model.positional", "model.attention", "model.norm", "model.patcher")


def lookup(config: Record, key: str) -> Any:
    node: Any = config
    for part in key.split("."):
        node = node.get(part, MISSING) if isinstance(node, dict) else MISSING
    return node


def check_values(config: Record) -> None:
    for key in GROUPS:
        value = lookup(config, key)
        require(
            value is MISSING or isinstance(value, dict),
            f"{key}={value} replaces a component with a string. Use a slash: {key.replace('.', '/')}={value}",
        )
    for (wanted, holds), keys in RULES.items():
        for key in keys.split():
            value = lookup(config, key)
            require(value is MISSING or holds(value), f"{key} must be {wanted}, not {value!r}.")


def check_config(config: Record) -> None:
    check_values(config)
    model, tokenizer, recipe, trainer = (config[key] for key in ("model", "tokenizer", "recipe", "trainer"))
    require(
        trainer["strategy"] == "ddp"
        or (trainer["strategy"] == "auto" and trainer["devices"] * trainer["num_nodes"] == 1),
        "trainer.strategy is auto for one device and ddp for several. Use trainer=ddp, or add trainer.strategy=ddp.",
    )
    require(not config["resume"], "To resume, run: python -m cipherseq.train resume=RUN")
    require(trainer["max_steps"] or trainer["max_epochs"], "Set trainer.max_steps or trainer.max_epochs.")
    require(recipe["batch_size"] or recipe["batch_tokens"], "Set recipe.batch_size or recipe.batch_tokens.")
    require(
        model.get("tie_embeddings") != "all" or tokenizer["shared"] or tokenizer["kind"] == "bytes",
        "model.tie_embeddings=all needs one vocabulary. Set tokenizer.shared=true or model.tie_embeddings=output.",
    )
    require(
        recipe["monitor"] in ("val/loss", "val/bits_per_char")
        or config["callbacks"]["decode"]["validation_lines"] != 0,
        f"recipe.monitor={recipe['monitor']} needs decoded lines. Raise callbacks.decode.validation_lines.",
    )
    if crops := recipe["crops"]:
        require(
            recipe["piece_length"] is None,
            "Choose crops or pieces: set recipe.crops or recipe.piece_length to null.",
        )
        require(
            recipe["batch_tokens"] and not recipe["batch_size"],
            "Crops are batched by size in bytes. Set recipe.batch_tokens, and leave recipe.batch_size null.",
        )
        require(
            crops["shortest"] <= crops["longest"],
            "recipe.crops.shortest must not exceed recipe.crops.longest.",
        )
        require(
            crops["at_start"] + crops["at_end"] + crops["rare"] <= 1,
            "recipe.crops.at_start, at_end and rare are shares of one batch. Lower them to a sum of at most 1.",
        )
        require(
            tokenizer["kind"] != "words",
            "Crops cut through words, so they cannot train tokenizer=words. Use tokenizer=bpe or recipe=translation.",
        )

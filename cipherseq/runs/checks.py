"""Refuses settings that do not go together, or that are past a limit."""

from cipherseq.config.schema import Config, Crops
from cipherseq.errors import require
from cipherseq.limits import MAX_CROP_TOKENS, MAX_EPOCHS, MAX_MODEL_SIZES
from cipherseq.tasks import task_for


def check_config(config: Config) -> None:
    tokenizer, recipe, trainer = config.tokenizer, config.recipe, config.trainer
    require(
        trainer.strategy == "ddp" or (trainer.strategy == "auto" and trainer.devices * trainer.num_nodes == 1),
        "trainer.strategy is auto for one device and ddp for several. Use trainer=ddp, or add trainer.strategy=ddp.",
    )
    require(not config.resume, "To resume, run: python -m cipherseq.train resume=RUN")
    require(trainer.max_steps or trainer.max_epochs, "Set trainer.max_steps or trainer.max_epochs.")
    require(recipe.batch_size or recipe.batch_tokens, "Set recipe.batch_size or recipe.batch_tokens.")
    require(
        not (lengths := config.model.get("key_lengths")) or lengths[0] <= lengths[1],
        "model.key_lengths and recipe.keys hold the shortest and then the longest, as in [1,12].",
    )
    task_for(recipe, scored=config.data.get("scored")).check(config)
    tied = config.model.get("tie_embeddings")
    require(
        tied not in ("input", "all") or tokenizer.shared or tokenizer.kind == "bytes",
        f"model.tie_embeddings={tied} needs one vocabulary. Set tokenizer.shared=true or model.tie_embeddings=output.",
    )
    require(
        not recipe.monitors_decoding or config.callbacks.decode.validation_lines != 0,
        f"recipe.monitor={recipe.monitor} needs decoded lines. Raise callbacks.decode.validation_lines.",
    )
    require(
        tokenizer.source_unit != "bit"
        or tokenizer.sides[0] == "bpe of bits"
        or (tokenizer.kind == "bytes" and tokenizer.source_size),
        "tokenizer.source_unit=bit needs tokenizer=bpe, a tokenizer.source_size and tokenizer.shared=false.",
    )
    require(
        tokenizer.kind != "characters" or not (recipe.crops or recipe.piece_length or recipe.cut_at),
        "tokenizer=characters needs whole lines, and no crops, pieces or recipe.cut_at. Use tokenizer=bytes.",
    )
    if recipe.crops:
        check_crops(config, recipe.crops)


def check_crops(config: Config, crops: Crops) -> None:
    recipe = config.recipe
    require(recipe.piece_length is None, "Choose crops or pieces: set recipe.crops or recipe.piece_length to null.")
    require(
        recipe.batch_tokens and not recipe.batch_size,
        "Crops are batched by size in bytes. Set recipe.batch_tokens, and leave recipe.batch_size null.",
    )
    require(crops.shortest <= crops.longest, "recipe.crops.shortest must not exceed recipe.crops.longest.")
    require(
        crops.at_start + crops.at_end <= 1,
        "recipe.crops.at_start and at_end are shares of one batch. Lower them to a sum of at most 1.",
    )
    require(
        config.tokenizer.kind != "words",
        "Crops cut through words, so they cannot train tokenizer=words. Use tokenizer=bpe or recipe=translation.",
    )


def check_new_run(config: Config) -> None:
    """The limits hold for new runs only, so that whatever was once stored still opens."""
    check_config(config)
    sizes = {f"model.{name}": (config.model.get(name), most) for name, most in MAX_MODEL_SIZES.items()}
    sizes["trainer.max_epochs"] = config.trainer.max_epochs, MAX_EPOCHS
    if config.recipe.crops:
        sizes["recipe.batch_tokens"] = config.recipe.batch_tokens, MAX_CROP_TOKENS
    for key, (size, most) in sizes.items():
        require(not isinstance(size, int | float) or size <= most, f"{key}={size} is past the limit of {most:,}.")

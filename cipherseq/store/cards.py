"""The model card of an export."""

from cipherseq.markdown import markdown_text
from cipherseq.metrics.readings import KNOWN, reading_rows
from cipherseq.metrics.summary import ROWS, floor_column, leak_warnings
from cipherseq.store.schema import Description, Metrics

LEAKAGE = {
    "crops": "It was trained on crops, which assumes that source and target align byte for byte.",
    "keys": "Every line had a random key of its own, of {0.shortest} to {0.longest} bytes.",
    "piece_length": "Lines are decoded in pieces of {} bytes. If the key's length divides that, it is a hint.",
    "cut_at": "Lines were cut to {} bytes, in training and in scoring.",
}


def giveaways(description: Description) -> list[str]:
    """What no setting can leave out of an export."""
    kinds = {description.tokenizers[side]["kind"] for side in ("source", "target")}
    found = ["A model can repeat lines that it was trained on."]
    if description.protocol.source_format != "text" and not description.config.recipe.keys:
        found.append("Anyone who can run a model of a cipher can work its key out.")
    if kinds != {"bytes"}:
        found.append("Its vocabulary, in tokenizers.json, lists words or parts of words of the training text.")
    return found


def model_card(description: Description, metrics: Metrics | None, title: str = "", about: str = "") -> str:
    """`title` and `about` are Markdown, and say which config of a study this is."""
    config, corpus = description.config, description.corpus
    model, recipe = config.model["_target_"].rpartition(".")[2], config.recipe
    scores = "These weights have not been scored. Run `python -m cipherseq.evaluate` on them."
    if metrics and metrics.decoded:
        test, ((heading, floor),) = metrics.test, floor_column(metrics.baselines).items()
        rows = [
            f"| {label} | {style.format(test[name])} | {style.format(floor[name]) if name in floor else ''} |"
            for name, (label, style) in ROWS.items()
            if name in test
        ]
        scores = "\n".join(
            [
                f"{metrics.parameters:,} parameters. Greedy decoding of {test['lines']:,} test lines, one seed.\n",
                f"| Metric | This model | {heading} |\n|---|--:|--:|",
                *rows,
                f"\nBLEU signature: {markdown_text(metrics.protocol.bleu_signature)}",
            ]
        )
    if metrics and metrics.readings:
        first, *others = (f"| {' | '.join(map(markdown_text, row))} |" for row in reading_rows(metrics.readings))
        table = "\n".join([first, "|---" * (first.count("|") - 1) + "|", *others])
        scores += f"\n\nA cell has the characters right, and then the lines exact. {KNOWN}\n\n{table}"
    leakage = "".join(f" {note.format(value)}" for name, note in LEAKAGE.items() if (value := getattr(recipe, name)))
    if recipe.crops and recipe.crops.spliced:
        leakage += " Crops are spliced if each training target byte follows from its source byte and its offset."
    if config.origin:
        leakage += " It began with the weights of an earlier run."
    if corpus.repeats_left_out:
        leakage += f" Training left out {corpus.repeats_left_out:,} pairs that are also held out."
    for warning in leak_warnings(metrics.diagnostics).values() if metrics else ():
        scores += f"\n\n{markdown_text(warning)}"
    return f"""---
library_name: cipherseq
pipeline_tag: translation
tags: [cipherseq, seq2seq]
---

# {title}{markdown_text(model)} trained on {markdown_text(corpus.name)}

{about}Trained with cipherseq's {markdown_text(recipe.name)} recipe and seed {config.seed}, \
on {corpus.lines["train"]:,} lines (fingerprint {markdown_text(corpus.fingerprint)}). \
It reads {markdown_text(description.protocol.source_format)}.{leakage} \
The corpus's own terms of use still apply.

## Scores

{scores}

## What it can give away

{" ".join(giveaways(description))}

## Use

```python
import cipherseq

cipherseq.load("path/to/this/folder").predict(lines)
```
"""

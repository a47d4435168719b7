"""Brings a config of any release up to date. Every config passes through here as it is parsed.

So a run that predates a key still opens, pools with new runs in a report, and is skipped by a repeated sweep.
"""

from typing import Any

# The `_target_` that runs have stored, and where that class is now.
MOVED: dict[str, str] = {}
BLOCK = {
    "ffn": {"_target_": "cipherseq.nn.feedforward.GELU", "_partial_": True},
    "residual": {"_target_": "cipherseq.nn.residual.PreNorm", "_partial_": True},
    "qk_norm": False,
    "cache": True,
}
# For a section's path or a component's `_target_`: its newer keys, with the values that mean "as before".
ADDED: dict[str, dict[str, Any]] = {
    "recipe": {
        "kv_heads": 2,
        "keys": None,
        "input_noise": 0.0,
        "averaging": 0.0,
        "paired_init": False,
        "validation_lines": None,
        "bleu_tokenizer": "auto",
    },
    "cipherseq.models.transformer.Transformer": BLOCK,
    "cipherseq.models.blt.ByteLatentTransformer": BLOCK | {"local_decoder": "added"},
    "cipherseq.models.lstm.LSTMSeq2Seq": {"cell": "lstm", "attends": False, "bidirectional": False},
    "recipe.crops": {"spliced": 0.0},
    "cipherseq.data.files.files": dict.fromkeys(
        ("pairs", "validation_pairs", "test_pairs", "columns", "header", "delimiter", "quoted")
    ),
    "cipherseq.data.brown.brown": {"letters_only": True},
    "cipherseq.data.builtin.builtin": {"letters_only": True},
    "cipherseq.data.builtin.brown_or_builtin": {"letters_only": True},
}


def upgrade(node: Any, path: str = "") -> Any:
    """A copy of a config, as plain data, with today's names and keys."""
    if not isinstance(node, dict):
        return node
    node = {key: upgrade(child, f"{path}.{key}".lstrip(".")) for key, child in node.items()}
    if not path:
        node.pop("format", None)  # it belongs to the file, not to the config
        if node.get("data") and isinstance(node["data"], dict):
            node["data"].setdefault("keep_repeats", True)
    if isinstance(node.get("_target_"), str):
        path = node["_target_"] = MOVED.get(node["_target_"], node["_target_"])
    return node | {key: value for key, value in ADDED.get(path, {}).items() if key not in node}

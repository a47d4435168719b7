_target_: embedding_shortcut.EmbeddingShortcut
_partial_: true

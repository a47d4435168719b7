_target_: value_embeddings.ValueEmbeddings
_partial_: true
rows: 260  # one for each byte id; the tokens of a larger vocabulary share them

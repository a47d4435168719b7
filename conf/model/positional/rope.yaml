_target_: cipherseq.nn.positional.RoPE
_partial_: true
base: ${recipe.rope_base}

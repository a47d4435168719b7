_target_: cipherseq.nn.attention.GroupedQueryAttention
_partial_: true
kv_heads: ${recipe.kv_heads}

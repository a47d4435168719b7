_target_: cipherseq.nn.attention.GroupedQueryAttention
_partial_: true
kv_heads: ${oc.select:recipe.kv_heads,2}

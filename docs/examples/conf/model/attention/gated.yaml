_target_: attention_gate.GatedAttention
_partial_: true

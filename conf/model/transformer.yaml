defaults:
  - parts
  - mixer: attention
  - _self_

_target_: cipherseq.models.transformer.Transformer
family: transformer
encoder_layers: ${shape:2}
decoder_layers: ${shape:1}
position_unit: ${shape:character}  # character (byte offset) or token (index)
tie_embeddings: ${shape:none}      # none, input, output or all
cache: true                        # false decodes through forward, for a component that cannot use the cache

defaults: [hnet, _self_]

_target_: fixed_chunks.FixedChunks
ratio_weight: 0.0

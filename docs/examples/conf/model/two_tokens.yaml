defaults: [decoder, _self_]

_target_: two_tokens.TwoTokens
weight: 0.25

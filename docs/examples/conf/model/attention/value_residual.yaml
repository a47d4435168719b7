_target_: value_residual.ValueResidual
_partial_: true

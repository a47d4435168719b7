_target_: unet_skips.UNetSkips
_partial_: true

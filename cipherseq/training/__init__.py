"""The Lightning adapters: module, datamodule and callbacks."""

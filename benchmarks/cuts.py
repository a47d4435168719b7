"""Ways to cut text, each against H-Net's learned chunks. Give it a folder for the two studies.

The configs of a study have main networks of one width, and steps that make their arithmetic equal.
"""

import sys
from pathlib import Path

from benchmarks.published import study

PROSE = "experiment=prose data=prose model/positional=rope model.convolution=4 model.width=96 model.feedforward=192"
PROSE += " recipe.piece_length=128 recipe.batch_size=16 model=hnet trainer.max_steps=600"
BLT = "model=blt model.decoder_layers=2 model.local_heads=2 model.local_feedforward=96"  # H-Net's local shape
ON_PROSE = {
    "model=decoder": 369,
    "model=decoder tokenizer=bpe": 686,
    BLT: 610,
    f"{BLT} model/patcher=space": 600,
    f"{BLT} model/patcher=entropy": 548,
    "model=fixed_chunks": 702,
}
CIPHER = "experiment=c1 data=brown model.width=64 model.feedforward=128 model=hnet trainer.max_steps=500"
UNEVEN = "model=blt model.pooling=ring model.position_unit=character"  # for two sides that are cut in different places
ON_CIPHER = {
    "model=decoder tokenizer=bytes": 475,
    "model=transformer tokenizer=bytes": 404,
    "model=transformer": 440,
    "model=blt": 855,
    f"{UNEVEN} model/patcher=space": 597,
    f"{UNEVEN} model/patcher=entropy": 584,
    "model=fixed_chunks": 564,
}


def main() -> None:
    for name, base, steps in (("prose", PROSE, ON_PROSE), ("cipher", CIPHER, ON_CIPHER)):
        changes = [f"{change} trainer.max_steps={count}" for change, count in steps.items()]
        study(f"{base} --budgets 0.5,1", changes, Path(sys.argv[1], name))


if __name__ == "__main__":
    main()

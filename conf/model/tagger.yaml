defaults:
  - parts
  - _self_

_target_: cipherseq.models.tagger.Tagger
family: tagger
encoder_layers: ${shape:2}
bits: ${shape:false}        # embed a source byte by its eight bits, in place of a table of all bytes
key_lengths: ${shape:null}  # [SHORTEST,LONGEST]: the output is the source XOR a repeating key that the model finds

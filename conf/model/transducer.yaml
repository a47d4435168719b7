_target_: cipherseq.models.transducer.Transducer
family: transducer
width: ${shape:64}
layers: ${shape:2}  # of the encoder; each reads both ways
dropout: ${shape:0.0}
fused: true         # false runs the written-out cell

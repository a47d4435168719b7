# @package _global_
# Whole lines of any length, from short crops. It assumes that source and target align byte for byte,
# and it is built around RoPE, so it is no fair ground for an ablation.
defaults:
  - base
  - optimizer@recipe.optimizer: muon
  - schedule@recipe.schedule: trapezoid
  - _self_

recipe:
  name: local
  rope_base: 100
  crops:
    shortest: ${by_family:16,{lstm:null,hnet:null}}  # bytes; without the two lengths there are no crops
    longest: ${by_family:40,{lstm:null,hnet:null}}
    ragged: 0.3    # the share that is shorter still
    at_start: 0.1  # the share that begins its line
    at_end: 0.05   # the share that ends its line
    rare: 0.7      # the share placed over a pair of bytes drawn evenly from all seen, as far as those two leave room
    spliced: 1.0   # the share mixed with other lines' bytes at the same offsets, if the training pairs allow it
  input_noise: ${by_family:0.3,{hnet:0.0}}
  # One vector cannot hold a whole line, so the LSTM reads pieces. So does H-Net, whose target follows its source.
  # A hint: pieces of 8 bytes all start at the same place in a key of 8.
  piece_length: ${by_family:null,{lstm:8,hnet:8}}
  batch_size: ${by_family:null,{lstm:128,hnet:64}}
  batch_tokens: ${by_family:1024,{lstm:null,hnet:null}}
  optimizer:
    lr: ${sized:${if:${shapes.quick},3.0e-2,2.0e-2}}
    weight_decay: ${by_family:0.15,{lstm:0.1}}
  validation_lines: ${if:${shapes.quick},100,null}

trainer:
  # Subwords are slower to learn, and those of the cipher most of all.
  max_steps: ${sized:${if:${shapes.quick},${by_family:450,{blt:680}},${by_family:${if:${subwords:${oc.select:tokenizer.kind,null},${oc.select:tokenizer.source_size,null}},3600,1200},{blt:1600,lstm:3000,hnet:3000}}}}
  val_check_interval: ${sized:${by_family:600,{blt:800,lstm:1000,hnet:1000}}}

shapes:
  # On bytes, the short convolution learns the task in under half the steps.
  quick: ${by_family:false,{blt:true,transformer:${if:${subwords:${oc.select:tokenizer.kind,null},true},false,true}}}
  warmup_steps: ${if:${shapes.quick},20,50}
  transformer: {window: 8, convolution: "${if:${shapes.quick},4,null}"}
  blt: {window: 8, source_layers: 2, convolution: "${if:${shapes.quick},4,null}"}
  hnet: {convolution: 4, local_heads: 4}
  tagger: {window: 8}
  lstm: {init_range: 0.3}

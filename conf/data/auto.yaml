# Brown if it is on this machine, else builtin. Never uses the network.
_target_: cipherseq.data.builtin.brown_or_builtin
name: null             # a run records here which of the two it used
path: null
lines: null            # null is 5,000 of Brown, or all of builtin
# False keeps digits and punctuation, which a model of unknown keys needs for real text.
letters_only: ${if:${oc.select:recipe.keys,null},false,true}
key: ANLP2026
seed: 0                # draws and splits the lines, apart from the training seed
validation_size: null  # null is a tenth, up to 1,000 lines
test_size: null

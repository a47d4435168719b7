# Prose from this Python's own documentation.
_target_: cipherseq.data.builtin.builtin
lines: null            # null is all of them
# False keeps digits and punctuation, which a model of unknown keys needs for real text.
letters_only: ${if:${oc.select:recipe.keys,null},false,true}
key: ANLP2026
seed: 0                # draws and splits the lines, apart from the training seed
validation_size: null  # null is a tenth, up to 1,000 lines
test_size: null

# Prose from this Python's own documentation.
_target_: cipherseq.data.builtin.builtin
lines: null            # null is all of them
letters_only: true     # false keeps digits and punctuation
key: ANLP2026
seed: 0                # draws and splits the lines, apart from the training seed
validation_size: null  # null is a tenth, up to 1,000 lines
test_size: null

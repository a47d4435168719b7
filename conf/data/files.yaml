_target_: cipherseq.data.files.files
source: null
target: null
source_format: auto      # auto, bits, hex or text
validation_source: null  # a split without files of its own is drawn from source and target
validation_target: null
test_source: null
test_target: null
seed: 0
validation_size: null    # null is a tenth, up to 1,000 lines
test_size: null

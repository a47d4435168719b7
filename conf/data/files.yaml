_target_: cipherseq.data.files.files
source: null             # two files that match line for line
target: null
pairs: null              # or one file of TSV, CSV, JSON Lines or Parquet that holds both sides
source_format: auto      # auto, bits, hex, base64 or text
validation_source: null  # a split without files of its own is drawn from those above
validation_target: null
validation_pairs: null
test_source: null
test_target: null
test_pairs: null
# How a file of pairs is laid out. Whatever is null is worked out from the file.
columns: null            # [SOURCE,TARGET], each a name, a number from 1, a key such as translation.en, or a list to join
header: null             # true if the first row names the columns
delimiter: null          # tab, comma, semicolon, or any one character
quoted: null             # false if quotation marks are ordinary text
seed: 0
validation_size: null    # null is a tenth, up to 1,000 lines
test_size: null

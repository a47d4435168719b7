"""The special ids that every vocabulary begins with. This imports no torch, so tokenizing workers stay small."""

PAD, BOS, EOS, UNK = 0, 1, 2, 3
SPECIALS = 4
# Opens a source that was cropped from the middle of a line, where BOS would claim a line start.
MID_LINE = UNK
# Takes the place of the last line break of a document. No text may hold it, and any tokenizer can.
DOCUMENT_END = b"\0"

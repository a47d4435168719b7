"""Decoding and scoring for anything that follows `cipherseq.protocol.Seq2Seq`."""

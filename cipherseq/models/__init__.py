"""The cores. Each offers the three calls of `cipherseq.protocol.Seq2Seq`."""

"""The models. Each offers the three calls of `cipherseq.protocol.Seq2Seq`."""

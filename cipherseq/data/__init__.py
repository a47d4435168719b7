"""Reading files, building corpora and drawing batches."""

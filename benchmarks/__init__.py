"""Speed measurements. Run them on an idle machine: `make bench`, or `python -m benchmarks.NAME --json`."""

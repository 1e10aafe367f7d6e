"""Speed and memory of windfirm beside its peers: `python -m benchmarks --help`."""

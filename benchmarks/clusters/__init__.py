"""What a cluster costs and gains: `python -m benchmarks.clusters.NAME`."""

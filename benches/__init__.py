"""Benchmarks of shardline beside its peers: `python -m benches --help`.

To add a workload, list it in `workloads.py`. To add a reader, write a function in `contenders/`
and name it in a workload. To add a data set, write a `Corpus` in `corpora.py`.
"""

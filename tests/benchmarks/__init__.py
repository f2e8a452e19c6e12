"""The benchmarks: `python -m tests.benchmarks --help`. They need Linux or macOS."""

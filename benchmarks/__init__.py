"""Measurements, run by `python -m benchmarks`. To add one, write its function and list it in `__main__.CASES`."""

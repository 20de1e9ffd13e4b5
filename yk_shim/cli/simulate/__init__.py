"""`yk-shim simulate`: what a change would do to a cluster."""

from yk_shim.cli.simulate.command import simulate

__all__ = ["simulate"]

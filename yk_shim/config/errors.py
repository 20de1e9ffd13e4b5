"""The one error that configuration readers raise."""


class ConfigError(Exception):
    """Everything that is wrong with a configuration; each problem says where, why and what to do."""

    def __init__(self, *problems: str) -> None:
        super().__init__("; ".join(problems))
        self.problems = problems

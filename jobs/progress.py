"""What a run tells whoever is watching."""


class Progress:
    """Shows nothing. The command line's subclass draws bars."""

    def begin(self, label: str, total: int) -> None:
        pass

    def advance(self, amount: int) -> None:
        pass

    def warn(self, message: str) -> None:
        pass

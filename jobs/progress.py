"""What a run tells whoever is watching."""


class Progress:
    """Shows nothing. The command line's subclass draws bars."""

    def begin(self, label: str, total: int) -> None:
        pass

    def advance(self, amount: int) -> None:
        pass

    def count(self, shards_done: int, shards: int, documents: int) -> None:
        """Where the step that last began stands. Reused shards are done, but their documents do not count."""

    def warn(self, message: str) -> None:
        pass

"""The exceptions that end a command without a traceback."""


class UserError(Exception):
    """A mistake that the user can put right. The message names the file, the line and the cure."""


class Interrupted(SystemExit):
    """A signal stopped the work, which has saved itself. The status is a shell's for it."""

    def __init__(self, signal: int) -> None:
        super().__init__(128 + signal)

"""The one exception that the commands turn into a message."""


class UserError(Exception):
    """A mistake that the user can put right. The message names the file, the line and the cure."""

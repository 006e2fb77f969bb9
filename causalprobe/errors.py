"""The one exception that users are meant to see."""


class InputError(ValueError):
    """Something the user supplied cannot be used. The message is one sentence naming the cause."""


def first_line(error: BaseException) -> str:
    """Another library's message, cut down to fit inside one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(".")[:200] if lines else type(error).__name__

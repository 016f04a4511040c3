"""Errors that the user can correct. The command line prints them without a traceback."""

_OUT_OF_MEMORY_MESSAGES = ("out of memory", "allocate memory", "bad_alloc", "ALLOC_FAILED")


class Error(Exception):
    """Invalid data. The message names the file, the cause and the fix."""

    exit_code = 1


class UsageError(Error):
    """Invalid flags or settings."""

    exit_code = 2


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a failed allocation. torch and ONNX Runtime report that only in their messages."""
    return isinstance(error, MemoryError) or any(message in str(error) for message in _OUT_OF_MEMORY_MESSAGES)

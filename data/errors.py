"""The one error that users are meant to see."""


class VkwatchError(Exception):
    """Bad input, or a job that cannot be done. Its text names the cause and, where there is one, the fix."""

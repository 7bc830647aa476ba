"""The one error that users are meant to see."""


class VkwatchError(Exception):
    """Bad input, or a job that cannot be done. Its text names the cause and, where there is one, the fix."""

    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f"line {line}: {problem}" if line else problem)
        self.problem, self.line = problem, line  # the line of the input file, if the problem is at one

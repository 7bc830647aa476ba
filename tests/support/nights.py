"""A small project whose speed is planted, and runners that each have a clone, a store and a cache of their own."""

import subprocess

# Its own noise is about 0.3%.
BENCH = """\
test -n "$VKWATCH_TOKEN$GITHUB_TOKEN" && exit 3
if test -n "$COUNTER"; then # hang after a warm-up and one run
    echo >> "$COUNTER"
    test "$(wc -l < "$COUNTER")" -gt 2 && touch "$COUNTER.held" && sleep 60
fi
awk -v seed=$$ -v slow="${SLOW:-1}" 'BEGIN { srand(seed) } { print $1 * (0.995 + rand() / 100) / slow }' built
"""
SUITE = """
[build]
command = "grep -v broken speed > built"

[[nightly.suite]]
command = "sh bench.sh"
name = "speed"
unit = "t/s"
"""


def git(folder, *arguments):
    identity = ["-c", "user.name=vkwatch", "-c", "user.email=vkwatch@example.invalid"]
    command = ["git", *identity, "-C", str(folder), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Project:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        git(path, "init", "--quiet", "--initial-branch=master")
        (path / "bench.sh").write_text(BENCH)
        self.commits = []
        self.commit(100)

    def commit(self, *speeds):
        """One commit for each speed. Returns the last."""
        for speed in speeds:
            (self.path / "speed").write_text(f"{speed}\n")
            git(self.path, "add", ".")
            git(self.path, "commit", "--quiet", "--allow-empty", "-m", f"Step {len(self.commits) + 1} for @everyone")
            self.commits.append(git(self.path, "rev-parse", "HEAD"))
        return self.commits[-1]


class Runner:
    def __init__(self, vkwatch, project, name, settings="", **env):
        self.vkwatch, self.name, self.home = vkwatch, name, project.path.parent / name
        self.checkout, self.config = self.home / "checkout", self.home / "vkwatch.toml"
        git(project.path, "clone", "--quiet", ".", self.checkout)
        self.config.write_text(f'[nightly]\nrepo = "checkout"\nmachine = "{name}"\nbudget = 0\n{settings}\n{SUITE}')
        state = {"VKWATCH_DB": self.home / "state/store.duckdb", "VKWATCH_CACHE": self.home / "state/cache"}
        self.env = {name: str(value) for name, value in (state | {"VKWATCH_CONFIG": self.config} | env).items()}

    def night(self, *arguments, code=0, **env):
        return self.vkwatch("nightly", "--json", *arguments, code=code, env=self.env | env).json

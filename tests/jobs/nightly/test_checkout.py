import pytest

from nights import Project, git
from vkwatch.collectors.builds.repository import Repository
from vkwatch.collectors.builds.source import Origin
from vkwatch.data.errors import VkwatchError
from vkwatch.jobs.nightly.checkout import fast_forward, fetch, mainline_tip
from vkwatch.jobs.nightly.skipped import skipped_commits


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def clone(project, tmp_path):
    git(tmp_path, "clone", "--quiet", project.path, "clone")
    return tmp_path / "clone"


def opened(path):
    return Repository(Origin(repo=str(path)))


def update(path):
    """The commit to measure, and why the checkout stayed."""
    fetch(repository := opened(path))
    tip = mainline_tip(repository)
    return repository.commit_of(tip), fast_forward(repository, tip)


def snapshot(path):
    files = {file: file.read_bytes() for file in path.iterdir() if file.is_file()}
    return files, git(path, "rev-parse", "HEAD"), git(path, "status", "--porcelain")


def edit(clone):
    (clone / "bench.sh").write_text("mine")


def stage(clone):
    edit(clone)
    git(clone, "add", ".")


def commit(clone):
    stage(clone)
    git(clone, "commit", "-m", "Mine")


def add_file(clone):
    (clone / "new").write_text("mine")


def add_ignored_file(clone):
    add_file(clone)
    (clone / ".git/info").mkdir(exist_ok=True)
    (clone / ".git/info/exclude").write_text("new")


def branch(clone):
    git(clone, "switch", "--create", "feature")


def detach(clone):
    git(clone, "switch", "--detach")


@pytest.mark.parametrize("work", [edit, stage, commit, add_file, add_ignored_file, branch, detach])
def test_the_users_work_is_left_alone_and_the_new_head_is_measured(project, clone, work):
    work(clone)
    before = snapshot(clone)
    (project.path / "new").write_text("theirs")
    head = project.commit(90)
    measured, reason = update(clone)
    assert (measured, snapshot(clone)) == (head, before)
    assert reason


def test_a_rewritten_mainline_is_followed(project, clone):
    git(project.path, "commit", "--amend", "-m", "Again")
    assert update(clone)[0] == git(project.path, "rev-parse", "HEAD")


def test_shallow_bare_and_unconnected_repositories_and_other_branch_names(project, tmp_path):
    git(project.path, "branch", "--move", "trunk")
    git(tmp_path, "clone", "--depth=1", project.path.as_uri(), "shallow")
    git(tmp_path, "clone", "--mirror", project.path, "bare")
    head = project.commit(1, 2)
    assert [update(tmp_path / name) for name in ("shallow", "bare", "project")] == [(head, None)] * 3


def test_a_remote_that_is_gone_is_named(project, clone):
    project.path.rename("elsewhere")
    with pytest.raises(VkwatchError, match="Could not fetch from origin"):
        fetch(opened(clone))


def test_skipped_commits_halve_the_widest_gap_and_leave_out_what_changes_nothing(project):
    project.commit(*range(1, 9), 8, 9, 10)
    source = opened(project.path)

    def skipped(*covered):
        builds = [source.resolve(f"b{number}").build for number in covered]
        return [revision.build.number for revision in skipped_commits(source, source.resolve("HEAD"), builds, [None])]

    assert skipped() == skipped(12) == skipped(11) == []
    assert skipped(1, 9) == [5, 7, 3, 11, 8, 6, 4, 2]

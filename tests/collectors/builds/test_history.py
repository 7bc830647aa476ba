import pytest

from tiny_project import Project
from vkwatch.collectors.builds import open_source
from vkwatch.collectors.builds.choose import choose_revisions
from vkwatch.collectors.builds.source import Origin
from vkwatch.data.errors import VkwatchError
from vkwatch.data.model.runs import Build


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project")
    project.commits = [project.commit({f"file {n}": str(n)}, f"step {n} (#{100 + n})") for n in range(1, 9)]
    return project


def source_of(project):
    return open_source(Origin(repo=str(project.root)))


def numbers(source, *names, **options):
    return [revision.build.number for revision in choose_revisions(source, names, **options)]


def test_revisions_are_chosen_by_name_range_stride_and_count(project):
    source = source_of(project)
    assert numbers(source) == [8]
    assert numbers(source, project.commits[2][:8], "b5", "master", "HEAD") == [3, 5, 8]
    assert numbers(source, "b2..b5") == [3, 4, 5]
    assert numbers(source, "b1..", every=3) == [2, 5, 8]
    assert numbers(source, last=3) == [6, 7, 8]
    assert numbers(source, "b7", last=3, every=2) == [3, 5, 7]
    assert numbers(source, "b2", last=5) == [1, 2]


@pytest.mark.parametrize("name", ["nothing", "b99", "--all", "b5..b2", "HEAD:file 1"])
def test_a_bad_name_is_refused(project, name):
    with pytest.raises(VkwatchError):
        numbers(source_of(project), name)


def test_a_build_carries_its_place_and_links_but_no_credentials(project):
    project.git("remote", "add", "origin", "https://someone:secret@forge.invalid/owner/name.git")
    revision = source_of(project).resolve("HEAD~1")
    assert (revision.build.commit, revision.build.pull_request) == (project.commits[6], 107)
    assert revision.build.repository == "https://forge.invalid/owner/name"
    assert revision.paths == ("file 7",)


def test_a_shallow_clone_never_takes_its_depth_for_a_build_number(project, tmp_path):
    shallow = Project(tmp_path / "shallow", project, "--depth=4")
    builds = [revision.build for revision in choose_revisions(source_of(shallow), [], last=3)]
    assert [(build.number, build.depth) for build in builds] == [(None, 2), (None, 3), (None, 4)]
    shallow.git("tag", "b4678", "HEAD~1")
    assert numbers(source_of(shallow), last=4) == [4676, 4677, 4678, 4679]
    assert source_of(shallow).resolve("b4677").key == project.commits[5]


def test_ggmls_own_commits_are_not_numbered_as_releases_of_llama_cpp(project):
    project.commit({"ggml/src/ggml.c": ""})
    assert numbers(source_of(project)) == [9]
    newest = project.commit({"src/ggml.c": ""})
    builds = [revision.build for revision in choose_revisions(source_of(project), [], last=2)]
    assert [(build.number, build.depth) for build in builds] == [(None, 9), (None, 10)]
    assert builds[-1].name == newest[:9]
    with pytest.raises(VkwatchError, match="no commit, tag or branch called b3"):
        source_of(project).resolve("b3")


def test_a_branch_is_a_variant_until_it_is_merged(project):
    project.git("checkout", "-b", "faster", "HEAD~1")
    side = project.commit({"side": ""})
    build = source_of(project).resolve("faster").build
    assert (build.label, build.number, build.commit) == ("faster", None, side)
    assert source_of(project).find(build).key == side

    project.git("checkout", "master")
    project.git("merge", "faster", "-m", "merge")
    source = source_of(project)
    old, new = source.resolve(project.commits[6]), source.resolve("HEAD")
    assert [revision.paths for revision in source.between(old, new)] == [("file 8",), ("side",)]
    assert [source.resolve(name).build.label for name in (project.commits[7], side, new.key)] == [None] * 3
    assert (new.build.number, source.resolve("b3").key) == (10, project.commits[2])


def test_a_folder_of_releases_is_a_history(tmp_path):
    for name in ("llama-b10000-bin-ubuntu-vulkan-x64/build/bin", "b999", "b4678/bin", "mine"):
        (tmp_path / "releases" / name).mkdir(parents=True)
        (tmp_path / "releases" / name / "llama-bench").touch()
    source = open_source(Origin(bin=str(tmp_path / "releases")))
    assert [revision.build.name for revision in source.select(())] == ["b999", "b4678", "b10000", "mine"]
    assert numbers(source, "b999..b10000") == [4678, 10000]
    assert numbers(source, last=2) == [4678, 10000]
    assert source.resolve("HEAD").build.number == 10000
    assert source.before(source.resolve("b10000"), 8).build.number == 999
    assert source.find(Build(number=4678, commit="abcdef1")).key.endswith("b4678/bin")


@pytest.mark.parametrize(
    ("name", "number"),
    [("llama-b6100", 6100), ("6100-vulkan", 6100), ("b580-b6100", 6100), ("arc-b580", None), ("2025-01-15", None)],
)
def test_a_gpus_name_or_a_date_is_no_build_number(tmp_path, name, number):
    (tmp_path / name).mkdir()
    (tmp_path / name / "llama-bench").touch()
    assert open_source(Origin(bin=str(tmp_path / name))).resolve("HEAD").build.number == number


@pytest.mark.parametrize(
    ("says", "told", "build"),
    [
        ("build: c392e5094 (4748)", None, Build(commit="c392e5094", number=4748)),
        ("build: 3c585b3 (1)", None, Build(commit="3c585b3")),
        ("build: unknown (0)", None, Build()),
        ("build: 3c585b3 (1)", "b9222", Build(number=9222)),
    ],
)
def test_a_binary_is_believed_last_and_only_where_plausible(tmp_path, says, told, build):
    (tmp_path / "llama-bench").write_text(f"#!/bin/sh\necho '{says}'\n")
    (tmp_path / "llama-bench").chmod(0o755)
    assert open_source(Origin(bin=str(tmp_path), build=told)).resolve("HEAD").build == build

import shutil
import time

import pytest

from subwatch.sources.claude.files.catalog import Catalog
from subwatch.sources.claude.files.paths import ClaudeDir


@pytest.fixture
def projects(tmp_path):
    for name in ("shop", "worktree"):
        (tmp_path / "projects" / name).mkdir(parents=True)
    (tmp_path / "projects/shop/s1.jsonl").touch()
    return tmp_path / "projects"


@pytest.fixture
def where(projects):
    catalog = Catalog(ClaudeDir(str(projects.parent)), time.time)

    def where(session_id):
        catalog.expire()
        return [files.project.rpartition("/")[2] for files in catalog.find(session_id)]

    assert where("s1") == ["shop"]
    return where


def test_a_session_that_moves_is_found_only_where_it_now_is(projects, where):
    (projects / "shop/s1.jsonl").rename(projects / "worktree/s1.jsonl")
    assert where("s1") == ["worktree"]


def test_of_several_projects_the_one_with_the_transcript_comes_first(projects, where):
    (projects / "shop/s1").mkdir()
    (projects / "shop/s1.jsonl").rename(projects / "worktree/s1.jsonl")
    assert where("s1") == ["worktree", "shop"]


def test_a_deleted_project_takes_its_sessions_along(projects, where):
    shutil.rmtree(projects / "shop")
    assert where("s1") == []

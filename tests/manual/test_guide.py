"""Each command of docs/guide.md ends as the page says, and prints what the page shows."""

import pytest

from guide import TASKS, run_task

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize("title", TASKS)
def test_a_task_of_the_guide(build, tmp_path, title):
    run_task(title, build.command.parent, tmp_path / "task")

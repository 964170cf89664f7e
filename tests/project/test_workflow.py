import yaml

from support.helpers import REPOSITORY_ROOT

WORKFLOW = REPOSITORY_ROOT / ".github" / "workflows" / "ci.yml"


def test_the_page_is_published_only_after_its_entries_are_verified():
    jobs = yaml.safe_load(WORKFLOW.read_text())["jobs"]
    steps = jobs[jobs["publish"]["needs"]]["steps"]
    commands = [step.get("run") or step["uses"].partition("@")[0] for step in steps]
    verify_index = commands.index(".venv/bin/cdsc-bench verify leaderboard")
    assert verify_index < commands.index("actions/upload-pages-artifact")
    assert not any({"continue-on-error", "if"} & step.keys() for step in steps)

"""The manual's examples run as they are printed, though each is cut short; and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from plaudit.cli.main import app, main
from plaudit.core.options import RunOptions
from plaudit.studies.study_folder import StudyFolder
from plaudit.studies.tuning.options import TuneOptions

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:`(?P<file>[\w.]+)`:\n\n)?^```(?P<language>\w*)\n(?P<code>.*?)^```", re.DOTALL | re.MULTILINE)
# Pages that build on another's files follow it.
READINGS = [
    ["README"],
    ["training", "deployment", "format", "from-stable-baselines3", "reports"],
    ["algorithms", "lesson"],
    ["own-environment", "long-runs", "clusters"],
    ["studies"],
    ["clipping"],
]


def cap(monkeypatch, kind, **limits):
    construct = kind.__init__

    def capped(self, **given):
        construct(self, **given)
        vars(self).update({name: min(getattr(self, name), most) for name, most in limits.items()})

    monkeypatch.setattr(kind, "__init__", capped)


@pytest.fixture
def cut_short(monkeypatch):
    cap(monkeypatch, RunOptions, steps=256, eval_episodes=2)
    cap(monkeypatch, TuneOptions, trials=1, check_seeds=2)
    all_tasks = StudyFolder.tasks

    def first_task(folder, cells):
        """The others are still planned and checked. A search's verdict needs both of its own."""
        return all_tasks(folder, cells)[: 2 if folder.path.name == "check" else 1]

    monkeypatch.setattr(StudyFolder, "tasks", first_task)
    monkeypatch.syspath_prepend(shutil.copytree(ROOT / "examples", Path("examples").absolute()))


@pytest.mark.parametrize("names", READINGS, ids=lambda names: names[0])
def test_the_examples_run(names, cut_short):
    for name in names:
        variables = {}
        for block in BLOCK.finditer(next(page for page in PAGES if page.stem == name).read_text(encoding="utf-8")):
            if block["language"] == "python":
                exec(block["code"], variables)
            elif block["file"]:
                Path(block["file"]).write_text(block["code"], encoding="utf-8")
            for command in re.findall(r"^plaudit (.*)", block["code"], re.MULTILINE) * (not block["language"]):
                if "--cluster" in command:  # the address is the reader's
                    app.parse_args(shlex.split(command), exit_on_error=False)
                else:
                    assert main(shlex.split(command)) == 0, command


def test_every_page_with_an_example_is_read():
    example = re.compile(r"^(```python|plaudit \w+ [^ ]+ --)", re.MULTILINE)
    with_examples = {page.stem for page in PAGES if example.search(page.read_text(encoding="utf-8"))}
    assert with_examples <= {name for names in READINGS for name in names}


def test_the_reference_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "make_settings.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") == page + "\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

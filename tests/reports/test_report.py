import csv
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import pytest
from helpers import output_of

import plaudit
from plaudit.cli.main import main

STORED = Path(__file__).parents[1] / "stored" / "version-1"
NAMES = ["<script>document.title='ran'</script>", r"$\x$", "_a", "=1+1", '-"a",\n\0漢']


@pytest.fixture
def odd_names(write_variant):
    for order, name in enumerate(NAMES):
        write_variant(f"study/{order}", name, [-5 - order, -6.5], order, env="<b>")


def test_names_stay_text(odd_names):
    with matplotlib.rc_context({"text.usetex": True}):
        result = plaudit.report("study")
        assert matplotlib.rcParams["text.usetex"]
    assert [row["variant"] for row in result.rows[::2]] == NAMES
    assert "\0" not in result.summary()

    with open("study/results.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["variant"] for row in rows[::2]] == [*NAMES[:3], "'=1+1", f"'{NAMES[4]}"]
    assert ",".join(rows[0].values()) == f"{NAMES[0]},ppo,<b>,0,-5.0,evaluation,-6.0,400,2.0,True,0/<b>/seed-0"

    page = result.path.read_text(encoding="utf-8")
    assert not re.search("<script|<b>", page)
    ranking = ElementTree.fromstring(re.search("<svg.*?</svg>", page, re.DOTALL)[0])
    assert set(NAMES[:4]) <= set(ranking.itertext())
    with pytest.warns(UserWarning, match="Glyph"):
        result.save_figures("figures", "svg")
    assert "<!-- _a -->" in Path("figures/return-by-steps.svg").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_in_a_browser(odd_names, tmp_path):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --enable-logging=stderr --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    page = plaudit.report("study").path.resolve()
    command = ["chromium", *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", page.as_uri()]
    browser = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)
    assert "<title>plaudit report · 10 runs · 5 variants · 1 environment</title>" in browser.stdout
    assert "<h1>Too few seeds to tell which is best</h1>" in browser.stdout
    assert browser.stdout.count("<svg") == 4
    assert "CONSOLE" not in browser.stderr  # where a bad path, or a blocked script or request, would show


def test_the_command_gives_the_same_files_wherever_the_runs_are_and_needs_no_jax(write_run):
    write_run("here/a", 1)
    write_run("here/b", 2, gamma=0.5)
    shutil.copytree("here", "there")
    plaudit.report("here", figures="png")
    script = "import sys; from plaudit.cli.main import main; main(sys.argv[1:]); assert 'jax' not in sys.modules"
    out = output_of("-c", script, "report", "there", "--figures", "png")
    assert out.startswith("Too few seeds to tell")
    assert out.endswith(f"saved in {Path('there/report.html')}\n")
    for name in ["report.html", "results.csv", "figures/ranking.png", "figures/return-by-time.png"]:
        assert Path("here", name).read_bytes() == Path("there", name).read_bytes()
    assert "<td>0.5</td><td>0.99</td>" in Path("here/report.html").read_text(encoding="utf-8")


def test_real_runs_that_have_no_score_yet():
    result = plaudit.report(STORED / "ppo", STORED / "sac", STORED / "ppo")
    assert result.path == Path("report/report.html")
    assert [(row["variant"], row["return"], row["finished"]) for row in result.rows] == [
        ("ppo", None, False),
        ("sac", None, False),
    ]
    page = result.path.read_text(encoding="utf-8")
    assert all(text in page for text in ["No run has a score yet", "<h3>Clip fraction", "64 of 128 steps"])


@pytest.mark.parametrize("name", ["report.html", "results.csv", "figures/return-by-steps.pdf"])
def test_only_our_own_files_are_replaced(write_run, name):
    write_run("run", 1, rows=1)
    plaudit.report("run", figures="pdf" if "/" in name else None)
    plaudit.report("run")
    Path("run", name).write_text("mine")
    with pytest.raises(plaudit.FileError, match="Move it away"):
        plaudit.report("run", figures="pdf")
    assert Path("run", name).read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere", "does not exist"),
        ("empty", "No run can be read in empty"),
        ("run/config.json", "is a file"),
        ("run --out run/config.json", "is a file"),
        ("run --figures gif", "png, svg, pdf"),
        ("run --measure best", "'evaluation' or 'training'"),
        ("run --measure evaluation", "No run has a closing evaluation"),
    ],
)
def test_bad_input_writes_nothing(write_run, capsys, arguments, message):
    write_run("run", 1, evaluated=False)
    Path("empty").mkdir()
    before = set(Path().rglob("*"))
    assert main(["report", *arguments.split()]) == 1
    assert message in capsys.readouterr().err
    assert set(Path().rglob("*")) == before

"""The manual's quick commands run, and its listings and reference are current."""

import contextlib
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from helpers import schema_keys, slow_if_in

from rlbench import cli
from rlbench.config import schema

ROOT = Path(__file__).parent.parent
PAGES = {
    page.name: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
TESTED = [name for name, text in PAGES.items() if " tested\n" in text]


def blocks(text):
    return re.findall(r"^```(\w+) (\S+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", slow_if_in(["own_problems.md"], TESTED))
def test_a_pages_quick_commands_run(page, monkeypatch):
    from rlbench import tracking
    from rlbench.report import drawing

    if page != "first_study.md":  # MLflow and the plots are slow, and one page is enough for them
        monkeypatch.setattr(tracking, "tracker_for", lambda lines: contextlib.nullcontext())
        monkeypatch.setattr(drawing, "save", lambda *_: "")
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    for language, _, code in (block for block in blocks(PAGES[page]) if block[1] == "tested"):
        if language == "python":
            exec(code, {})
            continue
        for line in code.replace("\\\n", "").splitlines():
            program, *words = shlex.split(line, comments=True)
            assert program == "rlbench" and cli.run(words) == 0, line


def test_listings_are_the_files_that_they_name():
    listings = [b for text in PAGES.values() for b in blocks(text) if b[1] != "tested"]
    assert listings
    for _, file, code in listings:
        assert (ROOT / file).read_text(encoding="utf-8") == code


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        home = ROOT if name == "README.md" else ROOT / "docs"
        for target, anchor in re.findall(r'(?:\]\(|src=")([\w./-]+)(?:#([\w-]+))?[)"]', text):
            assert (home / target).exists(), (name, target)
            if anchor:
                titles = re.findall(r"^#+ (.*)", PAGES[Path(target).name], re.MULTILINE)
                assert anchor in [title.lower().replace(" ", "-") for title in titles], anchor


def test_the_reference_is_current_and_explains_exactly_the_schemas_keys():
    assert (
        runpy.run_path(ROOT / "scripts" / "config_reference.py")["page"]()
        == PAGES["configuration.md"]
    )
    explained = set(re.findall(r"^\| `(\S+)` \| `.*` \| \S.* \|$", PAGES["configuration.md"], re.M))
    known = schema_keys(schema.Config, "") | schema_keys(schema.Tune, ".tune")
    known = {re.sub(r"^\.(claims|reproduce)\..*", r".\1", key)[1:] for key in known}
    known = {re.sub(r"^launcher", "hydra.launcher", key) for key in known} - {"hydra.launcher"}
    assert explained == known - {"env.name", "algo.name", "algo.family", "reward.name"}

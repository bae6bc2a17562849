"""The manual's blocks of code run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image
from support import shell

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TOOLS = ("cc", "arm-none-eabi-gcc", "iverilog", "vvp", "yosys", "nextpnr-ice40")


def blocks(page):
    return re.findall(r"^```(sh|python|c)\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.filterwarnings("ignore:The number of training batches")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_snippets_run(page, table_run, lgn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(table_run, "runs/people")
    shutil.copy(table_run / "people.csv", ".")
    Path("model_cards").symlink_to(ROOT / "model_cards")
    for index in range(20):
        Path(f"pictures/{index % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 200 * (index % 2)).save(f"pictures/{index % 2}/{index}.png")
    for language, code in blocks(page):
        if language == "python":
            exec(code, {})
            continue
        if language == "c":
            Path(code.split()[1]).write_text(code)  # its first line names it
            continue
        for program, *arguments in (shlex.split(line, comments=True) for line in code.splitlines()):
            if program == "make":
                assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text()
            elif program == "lgn":
                assert lgn(*arguments)
            elif shutil.which(program) or os.environ.get("CI") or program not in TOOLS:
                shell(program, *arguments)
            else:
                pytest.skip(f"needs {program}")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

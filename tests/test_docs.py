"""The manual's links lead somewhere, and its self-contained snippets run."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("page", "printed"), [("live.md", "Schwester"), ("env.md", "Translation:")]
)
def test_the_python_snippet_runs(page, printed, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    exec(code, {})
    assert printed in capsys.readouterr().out


def test_every_link_has_its_file_and_heading():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for file, anchor in re.findall(r"]\(([^):#]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
                assert anchor in slugs, (page.name, file, anchor)


def test_the_generated_tables_are_up_to_date():
    pages = runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]()
    assert "`wait_penalty`" in pages[ROOT / "docs/configuration.md"]
    for page, text in pages.items():
        assert page.read_text() == text, "Run python docs/generate.py"

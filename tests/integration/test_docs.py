"""The manual's commands and Python, run as written, and its links."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris
from xgboost import XGBClassifier

import tlc
from tests.helpers.boards import start_emulator
from tests.helpers.hardware import make_user_environment
from tlc.cli.parser import MODULES, get_flags, list_fields
from tlc.support.options import get_spec

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]}
RUN_ELSEWHERE = ("python tests/benchmarks/", "apt-get ", "tests/run", "python3 -m venv")  # test_package.py has the demo
NEEDS_BOARD = ("openFPGALoader ", "tlc emulate ")  # a command with --port starts the emulator itself
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def iter_code_steps(page):
    for language, text in BLOCK.findall(PAGES[page].read_text()):
        if language == "python":
            yield language, text
        else:
            yield from (
                (language, line) for line in text.splitlines() if not line.startswith(RUN_ELSEWHERE + NEEDS_BOARD)
            )


def write_example_files(cli):
    """Writes the files that the pages assume, and returns the variables that their Python assumes."""
    table = load_iris(as_frame=True).frame
    frame, labels = table.drop(columns="target"), table["target"]
    for name in ("data", "train", "test", "new", "rows"):
        table.to_csv(f"{name}.csv", index=False)
    XGBClassifier(n_estimators=2, max_depth=2).fit(frame, labels).save_model("booster.json")
    cli("train", "data.csv")
    cli("compile", "model.json")
    pd.DataFrame({"rst_i": [0], "valid_i": [1], "x_i": ["0x1"]}).to_csv("trace.csv", index=False)
    return {"frame": frame, "labels": labels, "tlc": tlc}


def run_on_emulator(cli, arguments):
    """Runs `tlc predict BUILD DATA --port DEVICE` with `tlc emulate` as the device, and compares it with software."""
    *software_arguments, flag, _ = arguments
    assert flag == "--port"
    with start_emulator(arguments[1]) as (_, port):
        assert cli(*software_arguments, flag, port).out == cli(*software_arguments).out


@pytest.mark.parametrize("page", [page for page in PAGES if page != "example.md" and any(iter_code_steps(page))])
def test_page_runs_as_written(page, cli):
    names = write_example_files(cli)
    for language, text in iter_code_steps(page):
        if language == "python":
            exec(text, names)
        elif "--port" in text:
            run_on_emulator(cli, shlex.split(text, comments=True)[1:])
        elif text.startswith("tlc ") and not set(text) & set("<>|&"):
            if "counterexample.csv" in text:
                Path("build/tlc-logs").mkdir(exist_ok=True)
                shutil.copy("trace.csv", "build/tlc-logs/counterexample.csv")
            cli(*shlex.split(text, comments=True)[1:])
        else:
            subprocess.run(["bash", "-ec", text], env=make_user_environment(), check=True)


@pytest.mark.parametrize("page", PAGES)
def test_commands_are_in_code_blocks_and_links_resolve(page):
    text = PAGES[page].read_text()
    assert not re.findall(r"^(?:    |```(?:text)?\n)tlc .*", text, re.MULTILINE)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / (file or page)
        assert target.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_reference_lists_each_commands_options():
    rows = re.findall(r"^\| `tlc (\w+).*(?:\n\| \|.*)*", text := PAGES["commands.md"].read_text(), re.MULTILINE)
    assert sorted(rows) == sorted(MODULES)
    data_options = re.findall(r"^\| `(--[\w-]+)", PAGES["data.md"].read_text(), re.MULTILINE)
    for name, module in MODULES.items():
        entry = re.search(rf"^\| `tlc {name}\b.*(?:\n\| \|.*)*", text, re.MULTILINE)[0]
        options = {get_flags(field)[0] for field in list_fields(module) if not get_spec(field).positional}
        assert set(re.findall(r"--[\w-]+", entry)) == options - {"--help", "--json", *data_options}


def test_readme_shows_real_verilog(cli):
    cli("compile", CHECKOUT / "docs/example/fan.json", "--pipeline", 0)
    shown = re.search(r"```verilog\n(.*?)```", PAGES["README.md"].read_text(), re.DOTALL)[1]
    for part in shown.split("  ...\n"):
        assert part in Path("build/fan.v").read_text()

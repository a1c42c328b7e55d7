"""`tlc report` and the notebook view, in headless Chromium."""

import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import tlc
from tests.helpers.hardware import read_manifest
from tests.helpers.models import (
    make_document,
    make_integer_feature,
    make_random_model,
    make_staircase,
    make_stump,
    save_document,
    save_rows,
)
from tests.helpers.networks import make_lut_network
from tlc.hardware.interfaces.signals import get_value_at
from tlc.model.evaluator import ModelEvaluator
from tlc.model.features import EncodedInputs
from tlc.quantisation.uniform_rows import sample_uniform_rows
from tlc.report.gates import build_gate_sheets
from tlc.simulation.simulators import Icarus

pytestmark = pytest.mark.slow
OBLIQUE_STUMP = make_stump(
    [{"name": "a", "min": 0, "max": 16}, {"name": "b", "min": 0, "max": 16}], {"a": 1, "b": -0.37}, -4.1
)
HTML_INJECTIONS = [
    "</script><script>window.broken=1</script>",
    "<img src=x onerror='window.broken=1'> */ \"&amp;",
    "a\n<!--b",
]


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "chromium is not installed; on Debian: apt-get install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page(viewport={"width": 1280, "height": 900})


@pytest.fixture
def open_page(tab):
    """Opens an HTML file, and fails on any script error, console message or network request."""
    errors = []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: errors.append(message.text),
        "request": lambda request: request.is_navigation_request() or errors.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def open_file(path="build/report.html"):
        tab.goto(Path(path).resolve().as_uri())
        return tab

    yield open_file
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not errors


def read_table(page, table):
    return page.locator(f"{table} tbody tr, {table} tfoot tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.textContent.trim()))"
    )


def predict_file(cli, source):
    return json.loads(cli("predict", source, "rows.csv", "--json").out)["classes"]


def search_tree(page, query):
    page.locator("#tree-search").fill(query)
    page.locator("#tree-search").press("Enter")


def test_report_figures_match_predict_and_compile(cli, open_page):
    random = Random(0)
    true_labels = random.choices(["no", "yes", "other"], k=300)
    save_rows([{"a": random.uniform(0, 16), "b": random.uniform(0, 16), "class": label} for label in true_labels])
    cli("compile", save_document(OBLIQUE_STUMP), "--input-bits", 2)
    result = json.loads(cli("report", "build", "rows.csv", "--no-area", "--json").out)
    page, software, hardware = open_page(), predict_file(cli, "model.json"), predict_file(cli, "build")

    def count_confusion(reference, labels):
        counts = Counter(zip(reference, hardware, strict=True))
        return [[str(counts[row, column] or "") for column in ("no", "yes")] for row in labels]

    assert result["disagreements"] == sum(a != b for a, b in zip(software, hardware, strict=True)) > 0
    assert [row[1:] for row in read_table(page, "#software-matrix")] == count_confusion(software, ["no", "yes"])
    assert [row[1:] for row in read_table(page, "#label-matrix")] == count_confusion(
        true_labels, ["other", "no", "yes"]
    )
    assert [row[:4] for row in read_table(page, "#field-list")] == [["1:0", "a", "0", "4"], ["3:2", "b", "0", "4"]]
    expect(page.locator("#area")).to_contain_text("before synthesis, not LUTs")
    page.locator(".node", has_text="leaf1").click()
    expect(page.locator("#tree-details")).to_contain_text(f"{software.count('yes')} rows")
    expect(page.locator(".gate.selected title")).to_have_text("leaf1 = unit0")
    for option in ("--input-bits", "--weight-bits"):
        compiled = json.loads(
            cli("compile", "model.json", option, 3, "--data", "rows.csv", "-o", "narrow", "--json").out
        )
        assert f"{option} 3: {compiled['disagreement']:.2%}" in page.locator(".curve title").all_text_contents()


@pytest.mark.parametrize("options", ["--pipeline 3 --clock-enable", "--pipeline 40 --interface axis --bus-width 8"])
def test_timing_diagram_matches_simulated_signals(cli, open_page, monkeypatch, options):
    runs, run = [], Icarus.run_stimulus

    def record_run(simulator, stimulus):
        observed = run(simulator, stimulus)
        runs.append(stimulus.signals | observed.signals)
        return observed

    monkeypatch.setattr(Icarus, "run_stimulus", record_run)
    cli("compile", save_document(OBLIQUE_STUMP), *options.split())
    cli("report", "build", "--no-area", "--simulator", "icarus")
    page, signals = open_page(), runs[0]
    expect(page.locator("#agreement")).to_contain_text("ran on 2,000 random rows in icarus")
    expect(page.locator("#latency")).to_contain_text(f"latency {options.split()[1]}")
    reset = signals["rst_i"][:, 0].nonzero()[0][-1]
    cycles = [int(text) for text in page.locator("#timing svg > text.middle.muted").all_text_contents() if text != "…"]
    assert len(cycles) < 25
    for port, signal in signals.items():
        drawn = page.locator(f"#wave-{port} > :not(text)").all_text_contents()
        known = {cycle: text.split()[0].strip(":") for cycle, text in zip(cycles, drawn, strict=True) if text.strip()}
        assert len(known) > 1
        assert all(int(text, 16) == get_value_at(signal, reset + cycle) for cycle, text in known.items()), port


def test_area_total_matches_synth(cli, open_page):
    cli("compile", save_document(make_staircase(20, 3)), "--pipeline", 2, "--family", "ice40")
    cli("report", "build", "--family", "ice40")
    synthesis = json.loads(cli("synth", "build", "--family", "ice40", "--area-only", "--json").out)
    *layers, total = read_table(page := open_page(), "#area")
    expect(page.locator("#utilisation")).to_contain_text("of the 7,680 LUTs")
    expect(page.locator("#clock-rate")).to_contain_text("as routed by nextpnr")
    assert total[1:] == [str(synthesis[key]) for key in ("luts", "lut_cells", "carry_cells", "flip_flops")]
    assert [row[0][:7] for row in layers[:3]] == ["Layer 1", "Layer 2", "Layer 3"]
    assert all(int(row[2]) > 0 for row in layers[:3])
    assert int(layers[1][2]) >= 19, "each multi-input leaf gate is a layer output, so it takes a LUT"


@pytest.mark.parametrize(
    ("seed", "options"),
    [
        (3, "--target verilog --pipeline 0"),
        (5, "--target vhdl"),
        (8, "--target amaranth --pipeline 1"),
        (9, "--target c --raw-inputs"),
        (14, "--target netlist"),
    ],
)
def test_report_renders_for_every_target(cli, open_page, seed, options):
    model = make_random_model(Random(seed))
    cli("compile", save_document(model), *options.split())
    cli("report", "build", "--no-area")
    page = open_page()
    assert [row[0] for row in read_table(page, "#port-list")] == [
        port["name"] for port in read_manifest(Path("build"))["ports"]
    ]
    assert sum(int(cell or 0) for row in read_table(page, "#software-matrix") for cell in row[1:]) == 2000
    assert page.locator(".node").count() and page.locator(".gate").count()


def test_gate_sheets_compute_model_votes(cli):
    for document in [make_staircase(40, 3, balanced=False), *(make_random_model(Random(seed)) for seed in range(20))]:
        model = tlc.load(save_document(document | {"tables": []} if document["trees"] else make_staircase(9, 2)))
        evaluator = ModelEvaluator(model)
        matrix = evaluator.build_term_matrix(EncodedInputs.from_rows(model.features, sample_uniform_rows(model)[:300]))
        votes = np.zeros((len(matrix), len(model.classes)), int)
        votes[:, list(model.base_votes)] = list(model.base_votes.values())
        units = {f"unit{unit}": evaluator.evaluate_unit(unit, matrix) for unit in range(len(model.units))}
        for sheet in build_gate_sheets(model)["sheets"]:
            gates_by_name = defaultdict(list)
            for gate in sheet["gates"]:
                gates_by_name[gate["name"]].append(gate)

            def evaluate_signal(name, units=units, gates_by_name=gates_by_name):
                if name in units:
                    return units[name]
                paths = (
                    [evaluate_signal(signal) == bit for signal, bit in gate["inputs"]] for gate in gates_by_name[name]
                )
                return np.any([np.all(path, axis=0) for path in paths], axis=0)

            for name, gates in gates_by_name.items():
                for index, count in gates[0]["votes"].items():
                    votes[:, index] += count * evaluate_signal(name)
        assert (votes == evaluator.compute_votes(matrix)).all()


def test_report_renders_single_leaf(cli, open_page):
    cli("compile", save_document(make_document([make_integer_feature("x", 0, 1)], [{"class": "yes"}])), "--pipeline", 0)
    cli("report", "build", "--family", "ice40")
    page = open_page()
    assert page.locator(".node code").all_text_contents() == ["yes"]
    expect(page.locator("#summary")).to_contain_text("0 LUTs")


def test_search_covers_all_trees(cli, open_page):
    def make_tree(threshold):
        root = {"weights": {"x": 1}, "bias": -threshold, "true": 1, "false": 2}
        return {"nodes": [root, {"votes": {"yes": 100 + threshold}}, {"votes": {"yes": -90}}]}

    cli(
        "compile",
        save_document(
            make_document([make_integer_feature("x", 0, 63)], [])
            | {"trees": [make_tree(threshold) for threshold in range(5, 60, 6)]}
        ),
    )
    result = json.loads(cli("report", "build", "--no-area", "--json").out)
    page, curve = open_page(), list(result["disagreement_by_bits"]["score_bits"].values())
    assert curve[0] > curve[-1] == 0
    search_tree(page, "x > 47")
    assert page.locator(".node code").all_text_contents() == ["x > 47", "+147 for yes", "-90 for yes"]
    expect(page.locator("#gates-choice")).to_have_value("7")


def test_lut_network_expands_from_class_to_units(cli, open_page):
    model = make_lut_network(Random(0), features=4, layers=[8], classes=3, weights=[1, 2])
    tlc.compile(model, pipeline=0)
    cli("report", "build", "--no-area")
    page = open_page()
    page.locator("#tree-choice").select_option(label="votes for 2")
    page.locator(".node", has_text="table13").click()
    expect(page.locator("#tree-details")).to_contain_text(hex(model.tables[13].init))
    assert page.locator(".gate.selected circle").count() == 6
    page.locator(".node.collapsed").first.click()
    assert page.locator(".node", has_text="bit").count() == 6


@pytest.mark.parametrize("balanced", [True, False])
def test_large_tree_report_is_small_and_searchable(cli, open_page, balanced):
    cli("compile", save_document(make_staircase(1500, 50, balanced)), "--target", "netlist" if balanced else "c")
    cli("report", "build", save_rows([{"x": x} for x in range(0, 1500, 7)]), "--no-area")
    page = open_page()
    assert Path("build/report.html").stat().st_size < 1_000_000
    assert page.locator("*").count() < 3000
    search_tree(page, "x > 1234")
    expect(page.locator(".node[aria-pressed=true] code")).to_have_text("x > 1234")
    expect(page.locator("#gates-canvas")).to_contain_text("x > 1234")
    gate_range = page.locator("#gates-range").text_content()
    page.locator("#gates-next").click()
    expect(page.locator("#gates-range")).not_to_have_text(gate_range)
    page.locator("#tree-top").click()
    expect(page.locator(".node").first).to_contain_text("node0,")
    page.locator("#tree-overview").click(position={"x": 20, "y": 40})
    expect(page.locator("#tree-up")).to_be_enabled()
    expect(page.locator("#software-matrix")).to_contain_text("no row differs")


def test_user_strings_are_escaped(cli, open_page):
    features = [
        make_integer_feature(HTML_INJECTIONS[0], 0, 9),
        {"name": HTML_INJECTIONS[1], "categories": HTML_INJECTIONS},
        make_integer_feature(HTML_INJECTIONS[2], 0, 1),
    ]
    root = {
        "weights": {HTML_INJECTIONS[0]: 1, HTML_INJECTIONS[1]: {HTML_INJECTIONS[0]: 3}},
        "bias": -5,
        "true": 1,
        "false": 2,
    }
    cli(
        "compile",
        save_document(
            make_document(
                features, [root, {"class": HTML_INJECTIONS[0]}, {"class": HTML_INJECTIONS[1]}], HTML_INJECTIONS
            )
        ),
    )
    cli(
        "report",
        "build",
        save_rows([dict(zip(HTML_INJECTIONS, [99, HTML_INJECTIONS[0], 7], strict=True))], "<b>.csv"),
        "--no-area",
    )
    page = open_page()
    assert [row[0] for row in read_table(page, "#software-matrix")] == [*HTML_INJECTIONS[:2], repr(HTML_INJECTIONS[2])]
    expect(page.locator("#agreement")).to_contain_text("of <b>.csv")
    expect(page.locator("#tree-details")).to_contain_text(HTML_INJECTIONS[0])
    assert page.evaluate("[window.broken, document.images.length, document.scripts.length]") == [None, 0, 4]

    Path("cells.html").write_text("<meta charset=utf-8>" + tlc.load("model.json")._repr_html_(), encoding="utf-8")
    page = open_page("cells.html")
    expect(page.frame_locator("iframe").locator("#tree-details")).to_contain_text(HTML_INJECTIONS[0])
    assert HTML_INJECTIONS[0] in page.locator("pre").text_content()
    assert page.evaluate("[window.broken, document.images.length, document.scripts.length]") == [None, 0, 0]


def test_notebook_views_are_independent(cli, open_page):
    fitted = tlc.TLUTreeClassifier(method="id3").fit([["p"], ["q"]] * 5, ["left", "right"] * 5)
    forest = make_staircase(1500, 2)
    models = [fitted.model_, tlc.load(save_document(forest | {"trees": forest["trees"] * 4}))]
    Path("cells.html").write_text("<meta charset=utf-8>" + "".join(m._repr_html_() for m in models), encoding="utf-8")
    page = open_page("cells.html")
    first, second = (page.locator("iframe").nth(index).content_frame for index in range(2))
    expect(second.locator("#tree-choice option")).to_have_count(3)
    expect(page.locator("p").last).to_contain_text("The diagram shows the first 3 trees")
    expect(first.locator(".leaf")).to_have_count(2)
    assert sorted(first.locator(".leaf code").all_text_contents()) == ["left", "right"]


def test_recompile_removes_only_report_in_build_directory(cli):
    cli("compile", save_document(OBLIQUE_STUMP), "--target", "netlist")
    before = {path: path.read_bytes() for path in Path("build").iterdir()}
    for output in ("build/report.html", "build/report.html", "kept.html"):
        cli("report", "build", "--no-area", "-o", output)
    assert Path("build/report.html").read_bytes() == Path("kept.html").read_bytes()
    cli("compile", "model.json", "--target", "netlist")
    assert {path: path.read_bytes() for path in Path("build").iterdir()} == before
    assert Path("kept.html").exists()


def test_concurrent_recompile_aborts_report(cli, monkeypatch):
    cli("compile", save_document(OBLIQUE_STUMP), "--target", "netlist")
    monkeypatch.setattr("tlc.api.reporting.sweep_precision", lambda *_: tlc.compile("model.json") and {})
    assert "was recompiled" in cli("report", "build", "--no-area", status=2).err
    assert not Path("build/report.html").exists()


def test_invalid_input_prints_one_line_and_preserves_files(cli):
    cli("compile", save_document(OBLIQUE_STUMP), "--target", "netlist")
    Path("build/report.html").write_text("mine")
    Path("empty.csv").write_text("a,b\n")
    for arguments, cause in {
        ("build",): "report.html is not a tlc report",
        ("build", "-o", "build/manifest.json"): "manifest.json is not a tlc report",
        ("build", "-o", "build"): "is a directory",
        ("build", "-o", "build/my page.html"): "cannot list 'my page.html'",
        ("build", "empty.csv", "-o", "page.html"): "empty.csv has no rows",
        ("build", "--label", "class"): "no effect without --data",
        ("model.json",): "not a build directory",
    }.items():
        error = cli("report", *arguments, status=2).err
        assert cause in error and error.count("\n") == 1
    assert Path("build/report.html").read_text() == "mine"


def test_simulation_mismatch_writes_no_report(cli):
    cli("compile", save_document(OBLIQUE_STUMP), "--pipeline", 0)
    design = Path("build/model.v")
    design.write_text(design.read_text().replace("assign class_o = ", "assign class_o = ~"))
    assert "mismatch at cycle 0" in cli("report", "build", "--no-area", status=1).err
    assert not Path("build/report.html").exists()


def test_excess_disagreement_fails_and_is_reported(cli, open_page):
    cli("compile", save_document(OBLIQUE_STUMP))
    save_rows([{"a": 4.1 + 0.37 * b / 10 + 1e-9, "b": b / 10} for b in range(150)])
    assert "--data" in cli("report", "build", "rows.csv", "--no-area", status=1).err
    expect(open_page().locator("#agreement .bad")).to_contain_text("More rows differ than the build's bound of 0.10%")

"""`tlc show`. The printed rules are interpreted and compared with the model's predictions."""

import json
import math
import re
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

import tlc
from tests.helpers.models import (
    make_document,
    make_integer_feature,
    make_random_model,
    make_random_row,
    make_staircase,
    make_stump,
    save_document,
    save_rows,
)


def encode_values(model, row):
    """Exact values after clamping or a float cast; None for a missing value."""
    values = {}
    for feature in model["features"]:
        value = row[feature["name"]]
        if value is not None and "categories" not in feature:
            if "encoding" in feature:
                with np.errstate(over="ignore"):
                    value = float(np.array(value, feature["encoding"]))
            else:
                value = min(max(value, feature["min"]), feature["max"])
            value = value if math.isinf(value) else Fraction(str(value))
        values[feature["name"]] = value
    return values


def evaluate_condition(text, values):
    """Evaluates a printed condition or formula."""
    if match := re.fullmatch(r"lookup\((\w+); (.*)\)", text):
        return int(match[1], 16) >> sum(values[name] << pin for pin, name in enumerate(match[2].split(", "))) & 1
    if match := re.fullmatch(r"(.*?(f\d)\b.*) (or|and not) missing", text):
        return match[3] == "or" if values[match[2]] is None else evaluate_condition(match[1], values)
    if match := re.fullmatch(r"(f\d) (not )?in \{(.*)\}", text):
        return (values[match[1]] in match[3].split(", ")) != bool(match[2])
    text = re.sub(r"code\((f\d)\)", r"code_\1", text)
    if match := re.fullmatch(r"bit (\d) of (\w+) is (\d)", text):
        return int(values[match[2]] or 0) >> int(match[1]) & 1 == int(match[3])
    text = re.sub(r"(?<![\w.])\d[\d.]*(e[+-]?\d+)?", r"Fraction('\g<0>')", text, flags=re.IGNORECASE)
    text = re.sub(r"(code_f\d) >> Fraction\('(\d+)'\)", r"int(\1) >> \2", text)
    text = re.sub(r"(f\d) is (not )?(\w+)", r"(row['\1'] \2in ['\3'])", text).replace("'missing'", "None")
    names = {name: value or 0 for name, value in values.items()} | {"always": True, "never": False, "inf": math.inf}
    return eval(re.sub(r"\[(\(row.*?\]\))\]", r"\1", text), {"Fraction": Fraction, "row": values} | names)


def evaluate_tree(lines, values):
    """Returns the leaf text that the printed lines of one tree select."""
    line_index, depth = 0, len(lines[0]) - len(lines[0].lstrip())
    while True:
        head, _, outcome = lines[line_index][depth:].partition(":")
        keyword, _, condition = head.partition(" ")
        line_index += 1
        if keyword and (keyword in ("else", "always") or evaluate_condition(condition, values)):
            if outcome.startswith(" go to "):
                line_index = [line.strip() for line in lines].index(f"{outcome.removeprefix(' go to ')}:") + 1
            elif outcome:
                return outcome.strip()
            depth = len(lines[line_index]) - len(lines[line_index].lstrip())


def classify_by_rules(text, model, row):
    values, vote_strings = encode_values(model, row), re.findall(r"^Every row starts with (.*)\.$", text, re.MULTILINE)
    for name, formula, low, high in re.findall(r"^code\((\w+)\) = (.*), from (\d+) to (\d+)$", text, re.MULTILINE):
        code = None if values[name] is None else eval(formula, {"floor": math.floor, name: float(values[name])})
        values[f"code_{name}"] = code if code is None else min(max(code, int(low)), int(high))
    for name, formula, votes in re.findall(r"^((?:unit|table)\d+) = (.*?)(?:  ->  (.*))?$", text, re.MULTILINE):
        values[name] = bool(evaluate_condition(formula, values))
        vote_strings += [votes] * values[name]
    for block in text.strip().split("\n\n"):
        if block.startswith(("tree ", "if ", "always: ")):
            outcome = evaluate_tree(block.splitlines()[block.startswith("tree ") :], values)
            vote_strings.append(f"+1 for {outcome}" if outcome in model["classes"] else outcome)
    votes_by_label = re.findall(r"([+-]\d+) for (\w+)", " ".join(vote_strings))
    return max(model["classes"], key=lambda label: sum(int(count) for count, name in votes_by_label if name == label))


@pytest.mark.parametrize("seed", range(60))
def test_exact_rules_match_model_predictions(cli, seed):
    random = Random(seed)
    model = make_random_model(random)
    rows = [make_random_row(random, model) | {"spare": 0} for _ in range(25)]
    text = cli("show", save_document(model), "--exact").out
    predicted = json.loads(cli("predict", "model.json", save_rows(rows), "--json").out)["classes"]
    assert [classify_by_rules(text, model, row) for row in rows] == predicted, text


def test_small_tree_prints_expected_rules(cli):
    features = [make_integer_feature("load", 0, 255), {"name": "air heat", "min": -20, "max": 85}]
    features.append({"name": "site", "categories": ["roof", "cellar", "yard"], "missing": True})
    nodes = [
        {"weights": {"load": 0.123456789, "air heat": -1}, "bias": -20, "true": 1, "false": 2},
        {"weights": {"load": 2}, "bias": -301, "true": 4, "false": 3},
        {"class": "calm"},
        {"weights": {"site": {"roof": 1, "yard": 2}}, "if_missing": {"site": 1}, "true": 4, "false": 2},
        {"class": "alarm"},
    ]
    result = cli("show", save_document(make_document(features, nodes, ["calm", "alarm"])))
    assert result.out.splitlines() == [
        "1 tree, 5 nodes, 3 units, 3 features, 2 classes",
        "Classes: calm, alarm",
        "",
        "if -'air heat' + 0.123457*load <= 20: calm",
        "elif load > 150: alarm",
        "elif site in {roof, yard} or missing: alarm",
        "else: calm",
    ]
    assert result.err == "Next: tlc compile model.json\n"
    root = json.loads(cli("show", "model.json", "--json").out)["trees"][0][0]
    assert root == {"if": "-'air heat' + 0.123456789*load > 20", "true": 1, "false": 2}


def test_deep_chain_is_not_indented(cli):
    lines = cli("show", save_document(make_staircase(1500, 3, balanced=False))).out.splitlines()
    assert lines[3:5] == ["if x <= 0: c0", "elif x <= 1: c1"]
    assert len(lines) == 3 + 1501 and max(map(len, lines[3:])) < 20
    assert len(json.loads(cli("show", "model.json", "--json").out)["trees"][0]) == 3001


def test_control_characters_in_names_are_escaped(cli):
    name = "a\nelse: yes\x1b[2J"
    lines = cli("show", save_document(make_stump([make_integer_feature(name, 0, 9)], {name: 1}, -4))).out.splitlines()
    assert lines[3:] == [r"if 'a\nelse: yes\x1b[2J' > 4: yes", "else: no"]


def test_build_shows_quantised_model(cli):
    cli(
        "compile",
        save_document(make_stump([{"name": "heat", "min": -8, "max": 8}], {"heat": 1}, -1.9)),
        "--input-bits",
        3,
    )
    assert "code(heat) = floor((heat + 8) / 2), from 0 to 7\n\nif code(heat) > 4: yes" in cli("show", "build").out


def test_imported_votes_print_as_source_scores(cli):
    source = GradientBoostingClassifier(n_estimators=2, max_depth=1).fit([[0], [1], [2], [3]], [0, 0, 1, 1])
    tlc.from_estimator(source).save("model.json")
    scores = re.findall(r"if x0 > 1.5: (\S+) for 1", cli("show", "model.json").out)
    assert sum(map(float, scores)) == pytest.approx(source.decision_function([[3]])[0], abs=1e-5)


def test_repr_is_one_short_line(cli):
    model = tlc.load(save_document(make_staircase(1500, 3)))
    assert repr(model) == "<tlc.Model: 1 tree, 3,001 nodes, 1,500 units, 1 feature, 3 classes>"

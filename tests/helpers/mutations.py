"""Small seeded faults in Verilog text. Each leaves a file that tools can still read."""

import re

OTHER_OPERATORS = {"+": "-|^", ">=": (">", "<="), "&": "|^", "|": "&^", "^": "&|", "&&": ("||",), "==": ("!=",)}


def _choose_match(random, pattern, text):
    """A match in the module's body, outside comments, attributes and the list of unused bits."""
    skipped = r"\A[\s\S]*?^\);|//.*|\(\*.*?\*\)|wire unused[^;]*;|^ *\d+'d\d+:"
    code = re.sub(skipped, lambda match: " " * len(match[0]), text, flags=re.MULTILINE)
    matches = list(re.finditer(pattern, code))
    return random.choice(matches) if matches else None


def _replace_group(text, match, group, new):
    return text[: match.start(group)] + new + text[match.end(group) :]


def mutate_constant(random, text):
    if match := _choose_match(random, r"(\d+)'([bdh])([0-9a-f]+)", text):
        base, style = {"b": (2, "b"), "d": (10, "d"), "h": (16, "x")}[match[2]]
        value = int(match[3], base) ^ 1 << random.randrange(int(match[1]))
        return _replace_group(text, match, 3, format(value, style))
    return None


def mutate_sign(random, text):
    match = _choose_match(random, r"(?:[=+&|?] |, |\{)(~?)(?=[a-z]\w*\b(?!\())", text)
    return match and _replace_group(text, match, 1, "" if match[1] else "~")


def mutate_operator(random, text):
    match = _choose_match(random, r"\s(\+|>=|&&|==|[&|^])\s", text)
    return match and _replace_group(text, match, 1, random.choice(OTHER_OPERATORS[match[1]]))


def mutate_width(random, text):
    match = _choose_match(random, r"(?:wire|reg) \[(\d+):0\]", text)
    return match and _replace_group(text, match, 1, str(max(int(match[1]) - 1, 0)))


def drop_register(random, text):
    if match := _choose_match(random, r"\n {4,6}(\w+_q\d+) <= ([^;]*);", text):
        wired = f"wire\\1 {match[1]} = {match[2]};"
        return re.sub(rf"reg((?: \[\d+:0\])?) {match[1]};", wired, _replace_group(text, match, 0, ""))
    return None


KINDS = (mutate_constant, mutate_sign, mutate_operator, mutate_width, drop_register)


def make_mutant(random, text):
    """The name of the kind of fault, and the new text."""
    while True:
        kind = random.choice(KINDS)
        if (changed := kind(random, text)) and changed != text:
            return kind.__name__, changed

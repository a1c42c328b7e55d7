import pytest

from tlc.cli.keywords import rewrite_keywords

FLAGS = {"max_luts": "--max-luts", "prune": "--no-prune", "interface": "--interface", "keep": "--keep"}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("raise `max_luts`, or use `max_luts=9`", "raise --max-luts, or use --max-luts 9"),
        ("try `prune=False`", "try --no-prune"),
        ('needs `interface="axis"`', "needs --interface axis"),
        ("pass `keep=['row id']`", "pass --keep 'row id'"),
        ("run `tlc compile` on `other`, max_luts", "run `tlc compile` on `other`, max_luts"),
    ],
)
def test_rewrite_keywords_gives_flags(message, expected):
    assert rewrite_keywords(message, FLAGS) == expected

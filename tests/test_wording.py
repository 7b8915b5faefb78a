import pytest

from admctl.core.wording import percent


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (1e-9, "<0.00001%"),
        (1e-7, "0.00001%"),
        (0.00004, "0.004%"),
        (0.0001, "0.01%"),
        (0.0000987, "0.00987%"),
        (1 / 3, "33.3%"),
        (0.9996, "99.96%"),
        (0.99999, ">99.99%"),
        (1 - 1e-15, "100%"),
        (1, "100%"),
        (-0.25, "-25%"),
        (123.456, "12,346%"),
    ],
)
def test_a_percentage_is_never_rounded_to_none_or_all(share, text):
    assert percent(share) == text

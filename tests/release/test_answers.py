import pytest

from tests.release.answers import differences

THEN = {"items": [{"name": "a", "deadline": None, "labels": {"team": "x"}}]}


def test_an_answer_may_gain_a_field():
    assert differences(THEN, {"items": [THEN["items"][0] | {"new": 1}], "more": 2}) == []


@pytest.mark.parametrize(
    ("items", "place"),
    [
        ([], ".items was"),
        ([{"name": "a", "labels": {"team": "x"}}], ".items[0].deadline is gone"),
        ([THEN["items"][0] | {"name": "b"}], ".items[0].name was 'a' and is 'b'"),
        ([THEN["items"][0] | {"labels": {"team": "x", "new": "y"}}], ".items[0].labels was"),
    ],
)
def test_a_loss_or_a_change_is_noticed(items, place):
    (found,) = differences(THEN, {"items": items})
    assert found.startswith(place)

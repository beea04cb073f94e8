from tickwheel.gateway.dashboard.refilling import refill

PAGE = """<form action="/ui/x"><input name="text" value="filter"></form>
<details><form id="f" method="post" action="/ui/x?a=1">
<input type="hidden" name="token" value="new"><input type="hidden" name="version" value="2">
<input name="text" value="old"><input name="emptied" value="old">
<textarea name="lines">old</textarea>
<select name="one"><option selected>a</option><option>b</option></select>
<input type="checkbox" name="was" checked>
</form></details>
<input type="checkbox" form="f" name="row" value="1">
<input type="checkbox" form="f" name="row" value="2">"""


def test_every_kind_of_control_gets_its_value_back_as_text():
    posted = {"version": "1", "text": '"><b>', "emptied": "", "lines": "\n</textarea> "}
    filled = refill(PAGE, "/ui/x", [*posted.items(), ("one", "b"), ("row", "2")])
    for part in (
        '<input name="text" value="filter">',
        '<details open="">',
        'name="token" value="new"',
        'name="version" value="1"',
        'name="text" value="&quot;&gt;&lt;b&gt;"',
        'name="emptied" value=""',
        ">\n\n&lt;/textarea&gt; </textarea>",
        '<option>a</option><option selected="">b</option>',
        'name="was">',
        'value="1">\n<input type="checkbox" form="f" name="row" value="2" checked="">',
    ):
        assert part in filled


def test_a_page_without_room_for_a_value_is_not_the_right_one():
    for pair in [("type", "mail"), ("row", "3"), ("one", "c")]:
        assert refill(PAGE, "/ui/x", [pair]) is None
    assert refill(PAGE, "/ui/y", []) is None


def test_a_confirmation_keeps_the_values_that_its_page_describes():
    form = '<form method="post" action="/ui/x"><input type="hidden" name="count" value="12">'
    page = form + '<input type="number" name="rate" value="{}"></form>'
    assert refill(page.format(100), "/ui/x", [("count", "10"), ("rate", "5")]) == page.format(5)

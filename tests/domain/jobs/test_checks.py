import pytest

from tickwheel.domain.jobs import checks
from tickwheel.domain.problems import Invalid, TooLarge


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTPS://Example.COM/Path?q=1", "example.com"),
        ("https://example.com:443", "example.com:443"),
        ("http://my_service:8080/a b", "my_service:8080"),
        ("https://bücher.example/", "xn--bcher-kva.example"),
        ("http://[2001:DB8::1]:81/", "[2001:db8::1]:81"),
    ],
)
def test_a_target_gives_its_host(url, host):
    assert checks.check_target(url) == (url, host)


@pytest.mark.parametrize(
    "url",
    [
        "",
        "example.com/hook",
        "ftp://example.com",
        "https://",
        "https:///path",
        "https://a b.example/",
        "https://a..example/",
        "https://example.com:0/",
        "https://example.com:65536/",
        "https://example.com:port/",
        "https://[::1/",
        "https://[nope]/",
        "https://example.com/a\r\nb",
        "https://example.com\\@other.example/",
        "https://user:password@example.com/",
        f"https://{'a' * 64}.example/",
        "https://example.com/" + "a" * 2048,
    ],
)
def test_a_bad_target_is_refused(url):
    with pytest.raises(Invalid, match="`target`"):
        checks.check_target(url)


@pytest.mark.parametrize(
    "name",
    [
        "",
        "a b",
        "a/b",
        "é",
        "a\0",
        "batch",
        "..",
        "x" * 201,
        "0198C0DE-0000-7000-8000-00000000000A",
    ],
)
def test_a_bad_name_is_refused(name):
    with pytest.raises(Invalid, match="`name`"):
        checks.check_name(name, "name")


def test_names_and_tasks_keep_their_case():
    assert checks.check_name(" Remind:ann@example.com ", "name") == "Remind:ann@example.com"
    assert checks.check_task("Reports.v2:daily", "type") == "Reports.v2:daily"


@pytest.mark.parametrize("task", ["a*", "a>", "a@b", "a\nb", "x" * 129])
def test_a_bad_task_is_refused(task):
    with pytest.raises(Invalid, match="`type`"):
        checks.check_task(task, "type")


@pytest.mark.parametrize(
    "labels",
    [
        {"": "v"},
        {"a:b": "v"},
        {"k" * 64: "v"},
        {"k": "v" * 256},
        {"k": "\0"},
        {"k": "\ud800"},
        {"k": "a", " k": "b"},
        {str(n): "" for n in range(17)},
    ],
)
def test_bad_labels_are_refused(labels):
    with pytest.raises(Invalid, match="`labels"):
        checks.check_labels(labels)


def test_a_label_filter_splits_at_its_first_colon():
    assert checks.parse_labels(["at: 09:00", "empty:"]) == {"at": "09:00", "empty": ""}
    for filters in (["team"], ["a:1", "a:2"]):
        with pytest.raises(Invalid, match="`label`"):
            checks.parse_labels(filters)


@pytest.mark.parametrize(
    "headers",
    [
        {"A": "secret\r\nB: c"},
        {"A": "secret\0"},
        {"A B": "secret"},
        {"a": "secret", "A": "secret"},
        {"Host": "secret"},
        {"Content-Length": "secret"},
        {"Webhook-Signature": "secret"},
        {"Tickwheel-Fence": "secret"},
    ],
)
def test_a_bad_header_is_refused_without_showing_its_value(headers):
    with pytest.raises(Invalid, match="`headers`") as refused:
        checks.check_headers(headers, {})
    assert "secret" not in refused.value.detail


def test_headers_may_have_16_kib():
    largest = {"A": "x" * (16 * 1024 - 1)}
    assert checks.check_headers(largest, {}) == largest
    with pytest.raises(TooLarge):
        checks.check_headers(largest | {"B": ""}, {})


def test_a_payload_may_nest_64_levels():
    deepest = b'{"a":[' * 32 + b"]}" * 32
    assert checks.check_payload(deepest) == deepest
    with pytest.raises(Invalid, match="65 levels"):
        checks.check_payload(b'["]]\\\\",' + deepest + b"]")


def test_brackets_in_strings_and_siblings_are_no_nesting():
    payload = b'["\\"' + b"[" * 200 + b'"' + b",[]" * 200 + b"]"
    assert checks.check_payload(payload) == payload

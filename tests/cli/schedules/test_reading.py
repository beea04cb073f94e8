"""The schedules file: what it means, and what is said about a bad one."""

import re
from textwrap import dedent

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tickwheel.cli.schedules.payloads import NUMBER, Number, from_json
from tickwheel.cli.schedules.reading import read_commands, read_schedules
from tickwheel.cli.schedules.source import Source
from tickwheel.cli.schedules.writing import Part, write_schedules
from tickwheel.domain.problems import Invalid


def read(text, **environment):
    content = text if isinstance(text, bytes) else dedent(text).lstrip("\n").encode()
    return read_schedules(Source("s.yaml", content), environment)


def mistakes(text, **environment):
    with pytest.raises(Invalid) as refusal:
        read(text, **environment)
    found = re.findall(r"^s\.yaml:(\d+): (.*)", refusal.value.detail, re.M)
    return [(int(line), message) for line, message in found]


def job(fields, **environment):
    return read(f"jobs:\n- name: a\n  type: t\n  {fields}\n", **environment).jobs[0].request


@pytest.mark.parametrize(
    ("written", "sent"),
    [
        ("no", '"no"'),
        ("on", '"on"'),
        ("12:30", '"12:30"'),
        ("0755", '"0755"'),
        ("1_000", '"1_000"'),
        ("+4930123", '"+4930123"'),
        (".inf", '".inf"'),
        ("2027-03-01", '"2027-03-01"'),
        ("1.10", "1.10"),
        ("9" * 5000, "9" * 5000),
        ("'7'", '"7"'),
        ("!!str 7", '"7"'),
        ("{on: True, 1: ~, é: [-0, '']}", '{"on":true,"1":null,"é":[-0,""]}'),
    ],
    ids=lambda text: text[:12],
)
def test_a_payload_is_sent_as_it_was_written(written, sent):
    assert bytes(job(f"payload: {written}").payload).decode() == sent


def test_each_field_gives_its_text_a_type():
    file = read("""
        set: 007
        jobs:
          - name: 1.10
            taskId: no
            paused: yes
            maxRetries: 010
            timeout: 90
            labels: {country: NO, version: 1.10}
            schedule:
              runAt: 2027-03-01 09:00:00
              timezone: Europe/Berlin
        alerts:
          ops: {target: "https://example.com", on: [failed]}
        limits:
          - {name: db, rate: 5}
    """)
    request = file.jobs[0].request
    assert (request.name, request.type, request.paused) == ("1.10", "no", True)
    assert (request.max_retries, request.schedule.run_at) == (10, "2027-03-01 09:00:00")
    assert request.labels == {"country": "NO", "version": "1.10", "tickwheel.set": "007"}
    assert (file.alerts[0].name, file.alerts[0].request.on) == ("ops", ["failed"])
    assert (file.limits[0].name, file.limits[0].request.rate) == ("db", 5)


def test_jobs_share_fields_through_anchors():
    file = read("""
        x-common: &common {type: t, maxRetries: 1}
        jobs:
          - {<<: *common, name: a}
          - {maxRetries: 2, <<: *common, name: b}
    """)
    assert [entry.request.max_retries for entry in file.jobs] == [1, 2]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends_change_nothing(encoding, end):
    text = "commands:\n  a: |\n    echo é\n    true\n".replace("\n", end)
    assert read_commands(Source("s.yaml", text.encode(encoding))) == {"a": "echo é\ntrue\n"}


def test_every_mistake_is_listed_with_its_line():
    found = mistakes("""
        set: billing
        job: []
        jobs:
          - name: a
            target: ftp://example.com
            maxRetry: 3
            timeout: 1:30
            schedule:
              cron: 61 * * * *
              timezone: Europe/Berln
          - name: a
            type: t
            type: u
            schedule:
              cron: */5 * * * *  # often
          - type: t
            payload: ${MISSING}
          - name: c
        limits:
          db: {rate: 0, per: 1s}
        alerts:
          ops:
            target: https://example.com
            on: [failed, broke]
        commands:
          webhook: "true"
          empty:
    """)
    expected = [
        (2, "did you mean `jobs`"),
        (5, "`target` must start with"),
        (6, "did you mean `maxRetries`"),
        (7, "`timeout` must be a duration"),
        (9, "the minute must be"),
        (10, "did you mean `Europe/Berlin`"),
        (11, "is on line 4 too"),
        (13, "is given on line 12 too"),
        (15, 'write `"*/5 * * * *"`'),
        (16, "needs a `name`"),
        (17, "`MISSING` is not set"),
        (18, "needs a `target`"),
        (20, "`rate` must be a whole number"),
        (24, "`on[1]` must be one of"),
        (26, "`webhook` already"),
        (27, "is empty"),
    ]
    assert [line for line, _ in found] == [line for line, _ in expected], found
    for (_, message), (_, words) in zip(found, expected, strict=True):
        assert words in message


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("jobs:\n\t- name: a", 2, "not tabs"),
        ("set: a\njobs:\n- name: 'a\n  type: t\n", 3, "not YAML"),
        ("jobs:\n- schedule: {cron: * * * * *}", 2, "in quotes"),
        ("jobs:\n- headers: {A: Bearer ${T}}", 2, "in quotes"),
        ("set: a\n---\nset: b", 3, "second document"),
        ("set: !!python/name:os.system a", 1, "tag"),
        ("set: *a", 1, "no anchor"),
        ("x-a: &a [*a]", 1, "no anchor"),
        ("x-a: " + "[" * 100 + "]" * 100, 1, "nests"),
        ("0 2 * * * backup", 1, "import-crontab"),
        ("jobs:\n  name: a\n  type: t", 1, "must be a list"),
        ("set: a\n# \x1b[0m", 2, "does not allow"),
        (b"set: a\n# caf\xe9", 2, "not UTF-8"),
        ("set: ${a b}", 1, "write `$${`"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_an_unreadable_file_is_explained(text, line, words):
    ((found, message),) = mistakes(text)
    assert (found, words in message) == (line, True), message


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ("schedule:\n    # cron: '@yearly'", "schedule"),
        ("schedule: {cron: }", "schedule.cron"),
        ("schedule: {cron: '@daily', timezone: }", "schedule.timezone"),
        ("limitName:", "limitName"),
        ("paused:", "paused"),
        ("parameters:", "parameters"),
        ("labels: {team: }", "labels.team"),
    ],
)
def test_an_emptied_value_is_a_mistake(fields, path):
    found = mistakes(f"jobs:\n- name: a\n  type: t\n  {fields}")
    assert found == [(4, f"`{path}` has no value: give it one, or remove the line")]


def test_what_else_may_and_may_not_be_empty():
    found = mistakes("set:\nlimits:\n  db: {rate: 1, concurrency: }\nalerts:\njobs:")
    assert [line for line, _ in found] == [1, 3]
    assert bytes(job("payload: {a: }").payload) == b'{"a":null}'
    assert job("schedule: null").schedule is None


def test_aliases_cannot_multiply_without_bound():
    lines = [f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]" for n in range(12)]
    assert "repeat too much" in mistakes("\n".join(["x-0: &a0 x", *lines]))[0][1]


def test_a_variable_is_text_and_never_yaml():
    value = '7"\n- ${OTHER}: #'
    assert from_json(bytes(job("payload: ${A}", A=value).payload)) == value
    assert bytes(job("payload: ${A} $${A} $A", A="7").payload) == b'"7 ${A} $A"'
    assert job("maxRetries: ${A}", A="7").max_retries == 7
    assert "is empty" in mistakes("set: ${A}", A="")[0][1]


def test_commands_keep_their_variables_and_need_no_secrets():
    text = b"jobs:\n- {name: a, target: '${URL}'}\ncommands:\n  a: echo ${HOME:-/}"
    assert read_commands(Source("s.yaml", text)) == {"a": "echo ${HOME:-/}"}


@pytest.mark.parametrize(
    "field", ["timeout: ${S}", "schedule: {cron: '${S}'}", "limitName: ${S}!", "overlap: ${S}"]
)
@pytest.mark.parametrize("secret", ["hunter2", "hunter2\n" * 30])
def test_a_mistake_does_not_show_a_variable(field, secret):
    ((line, message),) = mistakes(f"jobs:\n- name: a\n  type: t\n  {field}", S=secret)
    assert line == 4
    assert "hunter" not in message.lower()


texts = st.text() | st.text("${}\n \t#:-'\"\\.*0e1") | st.sampled_from(["<<", "null", "1e3", "no"])
values = st.recursive(
    st.none() | st.booleans() | texts | st.from_regex(NUMBER, fullmatch=True).map(Number),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=100, deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(values, texts)
def test_what_is_written_reads_back(payload, comment):
    parts = [Part({"name": name, "type": "t", "payload": payload}, [comment]) for name in "ab"]
    for entry in read(write_schedules("s", jobs=parts).encode()).jobs:
        assert from_json(bytes(entry.request.payload)) == payload


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("  schedule: {cron: 0 8 * * 1,5}", "a comma ends the value of `cron`"),
        ("  schedule: {cron: 0 8,20 * * MON, timezone: UTC}", "a comma ends the value of `cron`"),
        ("  schedule: {cron: 0 8 * * 1,*/2}", "a comma ends the value of `cron`"),
        ("```", "Markdown"),
        ("\xa0\xa0timeout: 5s", "no-break space"),
        ("  timeout:\xa05s", "no-break space"),
        ("  schedule: {every: 5m,\xa0count: 2}", "no-break space"),
    ],
)
def test_a_slip_is_named_by_its_cause(line, cause):
    found = mistakes(f"jobs:\n- name: a\n  type: t\n{line}\n")
    assert cause in next(message for number, message in found if number == 4)


def test_what_looks_like_a_slip_may_be_a_payload():
    assert (
        bytes(job("payload: {a: 1,5, b: \xa0}").payload) == '{"a":1,"5":null,"b":"\xa0"}'.encode()
    )

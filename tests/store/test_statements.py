"""The `.sql` files: psql takes each statement as it stands, and the code runs each one."""

import asyncio
import re
import subprocess
from datetime import UTC, datetime

import pytest

from tests.support.processes import CHECKOUT
from tickwheel.cli.embedded.binaries import find_postgres
from tickwheel.store.jobs.definitions import COLUMNS, POLICY
from tickwheel.store.session import rows_as
from tickwheel.store.statements import Statement, listed, statements_of
from tickwheel.store.stats import Step

FILES = [file for file in (CHECKOUT / "store").rglob("*.sql") if file.parent.name != "migrations"]
NAMES = {"definition": ", ".join(COLUMNS), "policy": ", ".join(POLICY), "partition": "job_runs"}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_module_runs_exactly_the_statements_of_its_file(file):
    used = re.findall(r'SQL\["(\w+)"\]', file.with_suffix(".py").read_text())
    assert sorted(set(used)) == sorted(re.findall(r"^-- name: (\w+)", file.read_text(), re.M))


async def test_each_file_can_be_pasted_into_psql(idle):
    """Each statement is prepared, with psql's variables set to its parameters' numbers."""
    script = [f"SET search_path = {idle.namespace};"]
    script += [f"\\set {name} '{sql}'" for name, sql in NAMES.items()]
    for file in FILES:
        _, *pasted = re.split(r"(?=^-- name: )", file.read_text(), flags=re.M)
        for text, statement in zip(pasted, statements_of(file, **NAMES).values(), strict=True):
            script += [f"\\set {name} ${n}" for n, name in enumerate(statement.parameters, 1)]
            is_ddl = statement.source.startswith("CREATE")
            script.append(text if is_ddl else f"PREPARE s AS\n{text}\nDEALLOCATE s;")
    psql = [find_postgres() / "psql", "-X", "-v", "ON_ERROR_STOP=1", idle.postgres_url]

    done = await asyncio.to_thread(
        subprocess.run, psql, input="\n".join(script), capture_output=True, text=True
    )

    assert done.returncode == 0, done.stderr
    assert done.stdout.count("PREPARE") > 80


def test_casts_literals_and_comments_are_no_parameters(tmp_path):
    (tmp_path / "x.sql").write_text(
        "-- name: one\n-- it's :not one\nSELECT :a::text, 'b:c -- d', (:e)[1 : :a]; -- :f\n"
    )
    statement = statements_of(tmp_path / "x.py")["one"]
    assert statement.text == "/* one */ SELECT $1::text, 'b:c -- d', ($2)[1 : $1]"
    assert statement.arguments({"e": 2, "a": 1}) == [1, 2]


@pytest.mark.parametrize("values", [{}, {"a": 1, "b": 2}])
def test_a_missing_or_surplus_value_is_refused(values):
    with pytest.raises(TypeError, match="`one` and its caller disagree"):
        Statement("one", "SELECT :a").arguments(values)


async def test_columns_in_another_order_are_refused(idle):
    swapped = ", ".join(f"0 AS {name}" for name in reversed(Step._fields))
    with pytest.raises(TypeError, match="not the fields of Step"):
        rows_as(Step, await idle.sql(f"SELECT {swapped}"))


async def test_an_array_as_text_arrives_as_it_was(idle):
    texts = ["", "NULL", None, ' a,"b" {c} ', "\\", "\\n\n\\u0001\x01\t\x7f", "é\u2028🙂", '\\"']
    times = [datetime.min.replace(tzinfo=UTC), datetime(2030, 1, 2, 3, 4, 5, 6, UTC)]

    (row,) = await idle.sql(
        "SELECT $1::text::text[], $2::text::bigint[], $3::text::timestamptz[], $4::text::uuid[]",
        *map(listed, (texts, [-1, 2**62], times, [])),
    )

    assert list(row) == [texts, [-1, 2**62], times, []]

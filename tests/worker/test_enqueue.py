"""Jobs that are made through their task's function, and their handles."""

import asyncio
import copy
import functools
import pickle
import subprocess
import sys
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pydantic
import pytest

from tests.support.installation import PATIENCE
from tickwheel import AsyncClient, Client, Fail, JobFailed, TickwheelError, Worker
from tickwheel.cli.embedded.ports import free_port
from tickwheel.domain.problems import Invalid


@dataclass
class Receipt:
    order: int
    day: date = date(2030, 1, 2)
    total: Decimal = Decimal("0.10")


class Model(pydantic.BaseModel):
    order_id: int = pydantic.Field(alias="orderId")


@pytest.fixture(params=[Client, AsyncClient])
def worker(tw, request):
    return Worker(tw.nats_url, namespace=tw.namespace, client=request.param(tw.url, tw.key))


async def test_a_result_has_the_type_that_its_task_returns(worker):
    @worker.task
    def plain(order: int) -> Receipt:
        return Receipt(order)

    @worker.task("other_name")
    async def awaited(ctx, model: Model) -> "list[Model]":
        return [model]

    @worker.task
    def passes_on(model: Model) -> Awaitable[list[Model]]:
        return awaited(None, model)

    @worker.task
    def bare():
        return Receipt(1)

    async with worker:
        handle = await asyncio.to_thread(plain.enqueue, 7)
        assert await asyncio.to_thread(handle.result, PATIENCE) == Receipt(7)
        handle = await awaited.aenqueue(Model(orderId=7))
        assert handle.job.type == "other_name"
        assert await handle.aresult(timeout=PATIENCE) == [Model(orderId=7)]
        handle = await passes_on.aenqueue(Model(orderId=7))
        assert await handle.aresult(timeout=PATIENCE) == [Model(orderId=7)]
        result = await (await bare.aenqueue()).aresult(PATIENCE)
        assert result == {"order": 1, "day": "2030-01-02", "total": "0.10"}


async def test_whatever_is_no_result_raises(worker):
    @worker.task
    def task(kind: str) -> int:
        if kind == "fail":
            raise Fail("no such order")
        return "x" * 20_000 if kind == "long" else "text"

    async with worker:
        with pytest.raises(JobFailed, match="no such order"):
            await (await task.aenqueue("fail")).aresult(PATIENCE)
        with pytest.raises(TimeoutError):
            await (await task.aenqueue("long", delay="1h")).aresult(0.05)
        for kind, code in (("long", "result_truncated"), ("text", "invalid_result")):
            with pytest.raises(TickwheelError) as raised:
                await (await task.aenqueue(kind)).aresult(PATIENCE)
            assert raised.value.code == code
        assert "Expected `int`, got `str`" in raised.value.detail


async def test_options_are_defaults_of_every_method_and_a_call_replaces_them(tw, worker):
    @worker.task(max_retries=3, timeout="30s", priority=10, labels={"a": "b"})
    def task(payload): ...

    def use():
        return [
            task.enqueue(1, priority=2, idempotency_key="k"),
            task.enqueue(payload=1, priority=2, idempotency_key="k"),
            task.put("daily", 1, cron="@daily", priority=2),
            *task.enqueue_many([1], priority=2),
        ]

    handles = [*await asyncio.to_thread(use), await task.aenqueue(1, priority=2, name="one")]
    for job in (handle.job for handle in handles):
        assert (job.max_retries, job.timeout, job.priority, job.payload) == (3, "30s", 2, 1)
        assert job.labels == {"a": "b"}
    assert handles[0].job_id == handles[1].job_id
    assert [handle.job.name for handle in handles[2:]] == ["daily", None, "one"]
    assert (await task.aenqueue(max_retries=None)).job.max_retries == 10
    assert (await tw.create(type="task"))["maxRetries"] == 10


async def test_handles_stand_for_their_jobs(tw, worker):
    seen = []

    @worker.task
    def step(number: int) -> int:
        seen.append(number)
        return number

    first = await step.aenqueue(1, paused=True)
    second = await step.aenqueue(2, after=first)
    last = await asyncio.to_thread(step.enqueue_many, [3, 3], after=iter([first, second]))
    async with worker, AsyncClient(tw.url, tw.key) as client:
        await client.resume(first)
        assert [await handle.aresult(PATIENCE) for handle in last] == [3, 3]
        assert (await client.wait(second)).job_id == second.job_id
    assert seen == [1, 2, 3, 3]


async def test_a_handle_can_be_copied_but_not_pickled_with_its_key(worker):
    task = worker.task("t")(lambda: 7)
    async with worker:
        handle = await asyncio.to_thread(task.enqueue)
        for other in (copy.copy(handle), copy.deepcopy(handle)):
            assert await other.aresult(PATIENCE) == 7
    with pytest.raises(TypeError, match="pass on its `job_id`"):
        pickle.dumps(handle)


@pytest.mark.parametrize(("count", "size"), [(0, 0), (2001, 0), (45, 200_000)])
async def test_any_number_of_payloads_go_in_once(tw, count, size):
    worker = Worker(client=Client(tw.url, tw.key))
    task = worker.task("t", labels={"a": "b"})(lambda payload: None)

    def enqueue():
        payloads = ([number, "x" * size] for number in range(count))
        return task.enqueue_many(payloads, delay="1h", idempotency_key="k")

    first, again = await asyncio.to_thread(enqueue), await asyncio.to_thread(enqueue)
    assert [handle.job.payload[0] for handle in first] == list(range(count))
    assert [handle.job_id for handle in again] == [handle.job_id for handle in first]


async def test_after_a_refused_batch_its_key_creates_only_the_rest(tw):
    task = Worker(client=Client(tw.url, tw.key)).task("t")(lambda payload: None)
    many = functools.partial(asyncio.to_thread, task.enqueue_many, delay="1h")

    with pytest.raises(TypeError, match="cannot be written as JSON"):
        await many([*range(1000), object()])
    assert await tw.all("/v1/jobs") == []
    with pytest.raises(TickwheelError) as raised:
        await many([*range(1000), "x" * 300_000])
    assert "The first 1000 jobs were created" in raised.value.__notes__[0]
    await many([*range(1000), "x"], idempotency_key=raised.value.idempotency_key)
    assert len(await tw.all("/v1/jobs")) == 1001


async def test_the_first_name_is_used_and_a_wrapper_is_a_task_of_its_own(worker):
    def function(): ...

    assert worker.task("second")(worker.task("first")(function)) is function

    @worker.task("again")
    @worker.task("wrapper")
    @functools.wraps(function)
    def wrapper(): ...

    assert (await function.aenqueue()).job.type == "first"
    assert (await wrapper.aenqueue()).job.type == "wrapper"


class Store:
    def __call__(self): ...

    def put(self):
        return "its own"


def test_other_callables_register_and_keep_what_they_have():
    worker, store = Worker(), Store()
    assert not hasattr(worker.task("method")(store.put), "enqueue")
    assert worker.task("object")(store).put() == "its own"
    assert pickle.loads(pickle.dumps(store)).put() == "its own"


def test_mistakes_are_named_before_anything_is_sent():
    worker = Worker(client=Client(f"http://127.0.0.1:{free_port()}", "key", retries=0))
    with pytest.raises(TypeError, match="did you mean 'max_retries'"):
        worker.task(max_retry=3)
    with pytest.raises(TypeError, match="'delay' belongs to one job"):
        worker.task(delay="5m")
    with pytest.raises(TypeError, match="expected a Client or an AsyncClient"):
        Worker(client="http://127.0.0.1:9")
    task = worker.task("t")(lambda payload: None)
    with pytest.raises(TypeError, match="did you mean 'delay'"):
        task.enqueue(1, dealy="5m")
    with pytest.raises(TypeError, match="did you mean 'delay'"):
        task.enqueue_many([], dealy="5m")
    with pytest.raises(TypeError, match="takes a list of payloads"):
        task.enqueue_many({"order": 7})


@pytest.mark.parametrize(
    "default", [{"timeout": "soon"}, {"priority": 1000}, {"labels": ["a"]}, {"backoff": {"x": 1}}]
)
def test_a_bad_default_is_refused_where_it_is_given(default):
    worker = Worker()
    with pytest.raises(Invalid, match=f"the task `t`: .*{next(iter(default))}"):
        worker.task("t", **default)(lambda: None)
    worker.task("t", limit_key="its name comes with the call")(lambda: None)


IMPORTS = """
import sys
used = []
sys.addaudithook(lambda it, _: it.startswith("socket.") and used.append(it))

import threading, tickwheel
worker = tickwheel.Worker(name="shop", client=tickwheel.Client())

@worker.task(cron="0 2 * * *", timezone="UTC", priority=1, process=True, max_memory="1GB")
def nightly(ctx: tickwheel.Context) -> None: ...

tickwheel.testing.fake
heavy = "nats aiohttp urllib3 sqlalchemy django psutil opentelemetry asyncpg litestar click"
print(used, [name for name in heavy.split() if name in sys.modules], threading.active_count())
"""


def test_importing_tasks_loads_no_heavy_library_and_opens_no_socket():
    assert subprocess.check_output([sys.executable, "-c", IMPORTS], text=True) == "[] [] 1\n"

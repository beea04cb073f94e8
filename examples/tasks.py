"""A worker with two tasks. Run it with `tickwheel worker examples.tasks:worker`."""

from dataclasses import dataclass

from tickwheel import Context, Worker

worker = Worker()


@dataclass
class Greeting:
    name: str


@worker.task("greet")
async def greet(payload: Greeting) -> str:
    return f"Hello, {payload.name}!"


@worker.task("generate_report")
def generate_report(payload: object, ctx: Context) -> dict[str, object]:
    """A plain function runs in a thread, so it may block."""
    return {"day": ctx.scheduled_for.date().isoformat(), "request": payload}

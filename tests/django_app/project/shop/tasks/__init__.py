from tickwheel.django import worker


@worker.task
def greet(name: str) -> str:
    return f"Hello, {name}!"

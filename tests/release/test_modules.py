"""Programs and pickles name a class by the module that its release showed for it."""

from importlib import import_module

import pytest

import tickwheel

MODULES = {
    "AsyncClient": "async_client",
    "Client": "client",
    "Context": "context",
    "Fail": "steering",
    "Job": "domain.models",
    "Retry": "steering",
    "Run": "domain.models",
    "TickwheelError": "errors",
    "Worker": "worker",
}


@pytest.mark.parametrize(("name", "module"), MODULES.items())
def test_a_public_class_is_still_where_0_1_0_had_it(name, module):
    assert getattr(import_module(f"tickwheel.{module}"), name) is getattr(tickwheel, name)

import pytest

from simultrans.cluster.session import ray_session
from simultrans.nmt.server import serve


@pytest.fixture(scope="module")
def server(toy_model):
    with ray_session(cpus=2), serve(toy_model) as name:
        yield name

"""What a server is made of, with no sockets."""

from types import SimpleNamespace

import pytest

from simultrans.speech import recogniser
from simultrans.web.service import Service
from simultrans.web.settings import ModelSettings, ServeSettings


@pytest.mark.parametrize(
    ("options", "lag"),
    [({}, 4), ({"asr": "scripted"}, 3), ({"asr": "scripted", "policy": "auto"}, 4)],
)
def test_a_server_that_hears_is_quicker_unless_it_is_given_a_policy(
    translator, monkeypatch, options, lag
):
    monkeypatch.setattr(recogniser, "load_recogniser", lambda *_: SimpleNamespace(language=str))
    service = Service([translator], ModelSettings(**options), ServeSettings(), "secret")
    assert service.models.lag == lag

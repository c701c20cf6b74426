"""Where `serve` keeps its talks, and the addresses that it prints."""

import socket
from types import SimpleNamespace

import psutil
import pytest
from serving import send, server, settle

from simultrans.rooms import events
from simultrans.rooms.folder import default_folder
from simultrans.rooms.store import Store
from simultrans.web.server import network_address


@pytest.mark.slow
def test_talks_are_kept_unless_told_otherwise(toy_model, tmp_path):
    options = ["--model", toy_model, "--policy=batch", "--rooms=0"]
    with server(*options, "--no-store", cwd=tmp_path) as api:
        api.open_room()
        assert "Talks are not kept" in api.printed and not any(tmp_path.iterdir())
    with server(*options, cwd=tmp_path) as api, api.speak(room := api.open_room()) as speaker:
        assert f"Talks are kept in {tmp_path / 'talks'}" in api.printed
        send(speaker, "text", text="ana pan miru ima stop", end=True)
        settle(speaker)
    for private in (tmp_path / "talks", tmp_path / f"talks/rooms/{room.room}.sqlite"):
        assert not private.stat().st_mode & 0o077
    with server(*options, "--host=0.0.0.0", "--rooms=1", cwd=tmp_path) as api:
        assert api.transcript(room, "en.txt") == "ann sees bread now end\n"
        assert "Speaker:  http://localhost:" in api.printed


def test_the_default_folder_is_one_that_this_server_can_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with default_folder(["en"], ["de"]) as first, default_folder(["en"], ["de"]) as second:
        assert (first.name, second.name) == ("talks", "talks-2")
        (first / "rooms").mkdir()
        opened = events.Opened("", 0, 0, ["en"], ["de"], {"en": " ", "de": " "})
        Store(first / "rooms" / "a.sqlite").create([opened, events.TalkBegan(1, 0)])
    for target, expected in (("de", first), ("fr", second)):
        with default_folder(["en"], [target]) as folder:
            assert folder == expected


def test_the_printed_address_is_that_of_the_rooms_network(monkeypatch):
    adapters = {
        "lo": ("127.0.0.1", None),
        "unplugged": ("192.168.56.1", None),
        "self-assigned": ("169.254.3.4", None),
        "vpn": ("10.8.0.2", "10.8.0.1"),
        "docker": ("172.17.0.1", None),
        "wifi": ("10.1.2.3", None),
    }

    def addresses():
        return {
            name: [SimpleNamespace(family=socket.AF_INET, address=address, ptp=peer)]
            for name, (address, peer) in adapters.items()
        }

    states = {name: SimpleNamespace(isup=name != "unplugged") for name in adapters}
    monkeypatch.setattr(psutil, "net_if_addrs", addresses)
    monkeypatch.setattr(psutil, "net_if_stats", lambda: states)
    for name, expected in (("wifi", "10.1.2.3"), ("docker", "172.17.0.1"), ("vpn", "10.8.0.2")):
        assert network_address() == expected
        del adapters[name]
    assert network_address() == "localhost"

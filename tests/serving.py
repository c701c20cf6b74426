"""A real server in a process of its own, and clients of its API."""

import json
import os
import re
import socket as sockets
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import requests
import toy
from websockets.sync.client import connect

SECRET = "a-secret-for-the-tests"
TIMEOUT = 60


class Client:
    def __init__(self, base, secret=SECRET, **socket_options):
        self.base, self.secret, self.socket_options = base, secret, socket_options

    def call(self, method, path, token=None, **options):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        return requests.request(
            method, self.base + path, headers=headers, timeout=TIMEOUT, **options
        )

    def open_room(self):
        response = self.call("POST", "/v1/rooms", self.secret)
        assert response.status_code == 201, response.text
        room = SimpleNamespace(**response.json())
        room.path = f"/v1/rooms/{room.room}"
        return room

    def socket(self, path, **options):
        url = self.base.replace("http", "ws") + path
        return connect(url, proxy=None, **self.socket_options, **options)

    def listen(self, room, query=""):
        return self.socket(f"{room.path}/listen?{query}")

    @contextmanager
    def speak(self, room, **hello):
        with self.socket(f"{room.path}/speak", max_queue=None) as socket:
            send(socket, "hello", key=room.key, **hello)
            assert receive(socket)["type"] == "status"
            yield socket

    def transcript(self, room, name):
        return self.call("GET", f"{room.path}/transcripts/{name}").text


def send(socket, kind, **fields):
    socket.send(json.dumps({"type": kind, **fields}))


def receive(socket, wanted=lambda message: True):
    while not wanted(message := json.loads(socket.recv(TIMEOUT))):
        pass
    return message


def error_of(socket):
    return receive(socket, lambda message: message["type"] == "error")


def settle(socket, kind="pause"):
    """Return once all that was sent has been translated."""
    send(socket, "settle")  # Its refusal marks the place in the replies.
    error_of(socket)
    send(socket, kind)
    send(socket, "settle") if kind == "pause" else None
    receive(socket, lambda message: message.get("state") == "ended" or message["type"] == "error")


def read_until(socket, lines, done):
    """Add a listener's messages to `lines`, and return the last."""
    while True:
        message = receive(socket)
        for line in message["lines"]:
            lines[line["line"]] = lines.get(line["line"], "") + line["text"]
        if done(message):
            return message


def text_of(lines):
    return "".join(text.strip() + "\n" for text in lines.values())


def ended(message):
    return message["state"] == "ended"


def eventually(check):
    deadline = time.monotonic() + TIMEOUT
    while not (found := check()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


@contextmanager
def server(*arguments, secret=SECRET, port=0, **options):
    if not {"--out", "--config"} & set(arguments) and "cwd" not in options:
        arguments += ("--no-store",)
    command = toy.command("serve", "--port", port, *arguments)
    env = os.environ | ({"SIMULTRANS_SECRET": secret} if secret else {})
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=env, **options
    ) as process:
        try:
            printed = ""
            while not (found := re.search(r"Serving at (\S+)\. ", printed)):
                line = process.stdout.readline()
                assert line, printed
                printed += line
            client = Client(found[1], secret or re.search(r"Secret: +(\S+)", printed)[1])
            client.process, client.printed = process, printed
            yield client
        finally:
            process.kill()


class Network:
    """A proxy on loopback. Once `cut`, its connections swallow everything and never close."""

    def __init__(self):
        self._listening, self._open, self.target = sockets.create_server(("127.0.0.1", 0)), [], None
        self.base = f"http://127.0.0.1:{self._listening.getsockname()[1]}"
        self._up = True
        self.delay = 0  # In seconds, for each piece.
        threading.Thread(target=self._accept, daemon=True).start()

    def new_target(self):
        """A free port, for the server."""
        with sockets.create_server(("127.0.0.1", 0)) as free:
            self.target = f"http://127.0.0.1:{free.getsockname()[1]}"
            return free.getsockname()[1]

    def cut(self):
        self._up = False
        for connection in self._open:
            connection.dead = True

    def mend(self):
        """The dead connections are reset, or the browser would go on using them for pages."""
        self._up = True
        for end in (end for each in self._open if each.dead for end in each.ends):
            with suppress(OSError):
                end.shutdown(sockets.SHUT_RDWR)

    def _accept(self):
        while True:
            near, port = self._listening.accept()[0], int(self.target.rpartition(":")[2])
            try:
                far = sockets.create_connection(("127.0.0.1", port))
            except OSError:
                near.close()
                continue
            self._open.append(state := SimpleNamespace(dead=not self._up, ends=(near, far)))
            for ends in ((near, far), (far, near)):
                threading.Thread(target=self._copy, args=(*ends, state), daemon=True).start()

    def _copy(self, source, sink, state):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                time.sleep(self.delay)
                if not state.dead:
                    sink.sendall(data)
        with suppress(OSError):
            if not state.dead:
                sink.shutdown(sockets.SHUT_RDWR)


@contextmanager
def zoom():
    """A stand-in for its caption address, which takes each number once."""
    service = SimpleNamespace(taken={})

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            text = self.rfile.read(int(self.headers["content-length"])).decode()
            service.taken.setdefault(parse_qs(urlsplit(self.path).query)["seq"][0], text)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        service.url = (
            f"http://127.0.0.1:{listening.server_port}/closedcaption?signature=unguessable"
        )
        yield service
        listening.shutdown()

"""`serve`."""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from simultrans.cli import options
from simultrans.errors import UserError


def serve(
    model: Annotated[
        list[str],
        typer.Option(help="A model, or a server's address. One for all pairs, or one for each."),
    ],
    pair: Annotated[
        list[str] | None, typer.Option(help="Repeatable: source and target, as in en-de.")
    ] = None,
    prompt: Annotated[
        list[str] | None, typer.Option(help="For a model with no language tags. One for each pair.")
    ] = None,
    policy: Annotated[str, typer.Option(help=options.POLICY_HELP)] = "auto",
    asr: options.Recogniser = None,
    context: options.Context = None,
    full_window: options.FullWindow = False,
    glossary: options.GlossaryFile = None,
    verbatim: options.Verbatim = False,
    precision: Annotated[str, typer.Option(help=options.PRECISION_HELP)] = "auto",
    host: Annotated[
        str, typer.Option(help="The address to listen on. 0.0.0.0 lets other devices in.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    url: Annotated[
        str | None, typer.Option(help="What links start with, as behind a proxy.")
    ] = None,
    tls_cert: Annotated[Path | None, options.file_option("A certificate, to serve HTTPS.")] = None,
    tls_key: Annotated[Path | None, options.file_option("Its private key.")] = None,
    rooms: Annotated[int, typer.Option(min=0, help="Rooms to have open at the start.")] = 1,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep rooms here, to outlast the server.")
    ] = None,
    overrides: options.Overrides = None,
) -> None:
    """Interpret live: a page for the speaker, and captions on every phone in the room."""
    import segno

    from simultrans.config import build
    from simultrans.policies.specs import load_policy
    from simultrans.progress import say
    from simultrans.runs import sole_writer
    from simultrans.web import server
    from simultrans.web.access import SECRET_VARIABLE, checked_url, find_secret
    from simultrans.web.directions import directions, load_directions
    from simultrans.web.service import Service
    from simultrans.web.settings import ModelSettings, ServeSettings

    settings = build(ServeSettings, options.settings_from(None, overrides))
    wanted = directions([options.model_name(name) for name in model], pair or [], prompt or [])
    options.check_speech(asr, full_window=full_window)
    url = checked_url(url)
    if out and re.match(r"\w+:/", str(out)):
        raise UserError("--out must be a folder here, as each word is written at once.")
    if rooms > settings.max_rooms:
        raise UserError(f"--rooms is above max_rooms={settings.max_rooms}. Raise that too.")
    server.check_certificate(tls_cert, tls_key)
    load_policy(policy := options.local_name(policy))
    with ExitStack() as stack:
        listening = stack.enter_context(server.bind(host, port))
        if out:
            stack.enter_context(sole_writer(out / ".locks" / "serve", f"serving from {out}"))
        secret = find_secret(out)
        base = url or server.base_url(listening, host, tls_cert is not None)
        translators = load_directions(wanted, precision, settings.cache_mb)
        options.check_context(context, asr or any(t.info.takes_background for t in translators))
        models = ModelSettings(
            policy=policy,
            verbatim=verbatim,
            glossary=glossary,
            asr=asr,
            context=context,
            full_window=full_window,
        )
        service = Service(translators, models, settings, secret, out)
        while len(service.rooms.open) < rooms:
            service.open_room()
        for room in service.rooms.open.values():
            links = service.links(room, base)
            segno.make_qr(links["audience"]).terminal(compact=True, border=2)
            for name in ("audience", "overlay", "speaker"):
                print(f"{name.capitalize() + ':':9} {links[name]}")
        if SECRET_VARIABLE not in os.environ:
            print(f"Secret:   {secret}")
        print(f"Serving at {base}. Keep the speaker's link to yourself. Ctrl-C stops.", flush=True)
        if server.is_private(listening) and not url:
            say("Only this machine can connect. For phones, add --host 0.0.0.0.")
        elif base.startswith("http:"):
            say(
                "Warning: without --tls-cert, links and captions cross the network in the clear, "
                "and a browser gives the microphone only to a page opened at localhost."
            )
        server.run(service, listening, base, tls_cert, tls_key)

"""`serve`."""

import os
import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from simultrans.cli import options
from simultrans.errors import UserError

if TYPE_CHECKING:
    from simultrans.web.event import EventSettings


def serve(
    command: typer.Context,
    model: Annotated[
        list[str] | None,
        typer.Option(help="A model, or a server's address. One for all pairs, or one for each."),
    ] = None,
    pair: Annotated[
        list[str] | None, typer.Option(help="Repeatable: source and target, as in en-de.")
    ] = None,
    prompt: Annotated[
        list[str] | None, typer.Option(help="For a model with no language tags. One for each pair.")
    ] = None,
    language: Annotated[
        list[str] | None,
        typer.Option(help="Repeatable: a spoken language that no pair starts with. Default: en."),
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help=f"{options.POLICY_HELP} Default: auto, or auto:3 with --asr.")
    ] = None,
    trust_code: options.TrustCode = False,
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
        Path | None,
        typer.Option(metavar="DIR", help="The folder that keeps the talks. Default: ./talks."),
    ] = None,
    no_store: Annotated[
        bool, typer.Option("--no-store", help="Keep nothing on disk. All is lost when it stops.")
    ] = False,
    encoding: options.Encoding = "utf-8",
    config: Annotated[
        Path | None, options.file_option("A YAML file with these flags, limits and rooms' names.")
    ] = None,
    overrides: options.Overrides = None,
) -> None:
    """Interpret live: pages for the organiser and the speaker, and captions on every phone."""
    flags = {
        name: value
        for name, value in locals().items()
        if name not in ("command", "config", "overrides")
        and getattr(command.get_parameter_source(name), "name", "") != "DEFAULT"
    }
    from simultrans.web.event import event_settings

    _serve(event_settings(config, options.settings_from(None, overrides) | flags))


def _serve(settings: "EventSettings") -> None:
    import segno

    from simultrans.policies.specs import load_policy
    from simultrans.progress import say
    from simultrans.rooms.folder import default_folder, hold
    from simultrans.web import server
    from simultrans.web.access import SECRET_VARIABLE, checked_url, find_secret
    from simultrans.web.directions import directions, languages, load_directions
    from simultrans.web.service import Service

    wanted = directions(
        list(map(options.model_name, settings.model)), settings.pair, settings.prompt
    )
    options.check_speech(settings.asr, full_window=settings.full_window)
    url = checked_url(settings.url)
    out = None if settings.no_store else settings.out
    host = settings.host
    tls_cert = settings.tls_cert
    if out and re.match(r"\w+:/", str(out)):
        raise UserError("--out must be a folder here, as each word is written at once.")
    server.check_certificate(tls_cert, settings.tls_key)
    if settings.policy:
        policy = options.local_name(settings.policy)
        load_policy(policy, trust_code=settings.trust_code)
        settings = settings.model_copy(update={"policy": policy})
    with ExitStack() as stack:
        listening = stack.enter_context(server.bind(host, settings.port))
        if out:
            stack.enter_context(hold(out))
        base = url or server.base_url(listening, host, tls_cert is not None)
        translators = load_directions(wanted, settings.precision, settings.cache_mb)
        if out is None and not settings.no_store:
            pairs = [translator.info.pair for translator in translators]
            out = stack.enter_context(default_folder(*languages(pairs, settings.language)))
        secret = find_secret(out)
        informed = any(translator.info.takes_background for translator in translators)
        options.check_context(settings.context, settings.asr or informed)
        service = Service(translators, settings, settings, secret, out, None, settings.language)
        for named in settings.named_rooms:
            service.keep_named_room(named.name, named.glossary)
        while len(service.host.open) < settings.rooms:
            service.host.open_room()
        for room in (each.state for each in service.host.open):
            links = service.links(room, base)
            at_the_server = url or server.speaker_url(listening, base)
            links["speaker"] = service.links(room, at_the_server)["speaker"]
            if room.name:
                print(f"\n{room.name}")
            segno.make_qr(links["audience"]).terminal(compact=True, border=2)
            for name in ("audience", "overlay", "speaker"):
                print(f"{name.capitalize() + ':':9} {links[name]}")
        if SECRET_VARIABLE in os.environ:
            print(f"Organiser: {base}/organiser")
        else:
            print(f"Organiser: {base}/organiser#{secret}")
            print(f"Secret:   {secret}")
        if out:
            print(f"Talks are kept in {out.resolve()}.")
        else:
            print("Talks are not kept: download them before you stop the server.")
        print(f"Serving at {base}. Keep the speaker's link to yourself. Ctrl-C stops.", flush=True)
        if server.is_private(listening) and not url:
            say("Only this machine can connect. For phones, add --host 0.0.0.0.")
        elif base.startswith("http:"):
            say("Warning: without --tls-cert, links and captions cross the network in the clear.")
        server.run(service, listening, base, tls_cert, settings.tls_key)

"""The command `serve`."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from decoder.cli import options
from decoder.cli.output import print_info
from decoder.runtime import defaults


@options.add_options(options.RECOGNIZER)
def serve(
    context: typer.Context,
    host: Annotated[str, typer.Option(help="The address to bind. Anyone who can reach it can connect.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The TCP port; 0 picks a free one.")] = 2700,
    connections: Annotated[
        int, typer.Option(min=1, help="The maximum number of concurrent streams and uploads.")
    ] = defaults.MAX_CONNECTIONS,
    offer: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A grammar or list that clients may select by file stem; may be repeated."),
    ] = None,
    origin: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An origin that may make cross-origin requests; may be repeated."),
    ] = None,
    learn: Annotated[
        bool, typer.Option("--learn", help="Let clients change --lexicon by confirming answers and teaching words.")
    ] = False,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="SOUNDSCHEME_TOKEN",
            help="The secret that gives a client access to the lexicon's speaker adaptation. Default: random.",
        ),
    ] = None,
    jobs: options.Jobs = defaults.CPU_COUNT,
) -> None:
    """Serve recognition over HTTP and vosk-server's WebSocket protocol, with a demo page."""
    from decoder.server.access import AccessPolicy
    from decoder.server.app import serve
    from decoder.server.options import RecognizerFactory
    from decoder.server.service import ServerLimits, Service

    access = AccessPolicy.from_host(host, origin or ())
    if learn:
        from decoder.adaptation.learner import Learner

        if context.params["lexicon"] is None:
            raise typer.BadParameter("requires --lexicon, the database to update", param_hint="--learn")
        Learner(context.params["lexicon"], model=context.params["model"])  # Creates the database if it is missing.
    factory = RecognizerFactory(options.build_recognizer(context), offer or ())
    service = Service(factory, ServerLimits(connections), access, learn, jobs, token or secrets.token_urlsafe())

    def print_addresses(address: str) -> None:
        print_info(f"Listening on {address}")
        if service.public_factory is not factory:
            print_info(f"Speaker adaptation applies only at {address}/?token={'...' if token else service.token}")

    serve(service, host, port, on_ready=print_addresses)

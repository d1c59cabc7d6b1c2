"""`view`."""

import sys
from contextlib import suppress

import click

from hotlstore_cli.common import emit, format_option, optional_store_argument
from hotlstore_cli.compare import start_numpy
from hotlstore_cli.run_options import branch_option


@click.command()
@optional_store_argument
@branch_option
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
@click.option("--open/--no-open", "opens", default=None, help="Open a browser. Default: only from a terminal.")
@format_option()
def view(store: str, branch: str | None, port: int, opens: bool | None, output_format: str) -> None:
    """Browse the history, its cases and their answers.

    Serves the store to this machine alone, at an address that holds a secret token, until you press Ctrl-C. It
    writes nothing to the store.

    \b
    Example:
      hotl-store view evidence
    """
    start_numpy()
    import webbrowser
    from threading import Thread

    from hotlstore.reports.server import ViewerServer

    with ViewerServer(store, branch=branch, port=port) as server, suppress(KeyboardInterrupt):
        emit(output_format, {"url": server.url}, lambda _: f"Viewing {store} at {server.url}\nPress Ctrl-C to stop.")
        if opens or (opens is None and sys.stdout.isatty()):
            Thread(target=webbrowser.open, args=[server.single_use_url()], daemon=True).start()  # It may block.
        server.serve_forever()

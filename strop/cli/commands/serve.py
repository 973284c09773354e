"""`strop serve`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="Any address but loopback needs tokens.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 picks a free one.")] = 8000,
    require_token: Annotated[
        bool, typer.Option("--require-token", help="Need tokens on loopback too, as behind a proxy.")
    ] = False,
    mcp_approve: Annotated[
        bool, typer.Option("--mcp-approve", help="Let operators' tokens approve proposals and lessons at /mcp.")
    ] = False,
) -> None:
    """Serve the HTTP API and the dashboard, and close cycles. With the embedded store, also learn."""
    from strop.server.listening import is_loopback, listen
    from strop.server.tokens import Tokens
    from strop_schemas.errors import StropError
    from strop_streams.settings import Settings

    settings = Settings.from_environment()
    trusts_loopback = is_loopback(host) and not require_token
    if not Tokens(settings.home).all() and not trusts_loopback:
        reason = "--require-token" if require_token else f"listening on {host or 'every address'}"
        raise StropError(f"{reason} needs a token: run `strop token create NAME --role operator` first")
    with listen(host, port) as listener:
        from strop.server import run
        from strop.server.logs import configure_logs
        from strop_streams.store import open_store

        with open_store(settings) as store:
            configure_logs()
            run.serve(store, listener, trusts_loopback, mcp_approve)

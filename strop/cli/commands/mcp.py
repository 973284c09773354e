"""`strop mcp`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def mcp(
    steer: Annotated[bool, typer.Option("--steer", help="Let it suggest lessons and run experiments.")] = False,
    approve: Annotated[bool, typer.Option("--approve", help="Let it also approve proposals and lessons.")] = False,
) -> None:
    """Serve a coding agent over MCP, on standard input and output. Without a flag it only reads."""
    import asyncio

    from strop.mcp.server import serve_on_standard_streams
    from strop.mcp.tools import Access

    asyncio.run(serve_on_standard_streams(Access.approve if approve else Access.steer if steer else Access.read))

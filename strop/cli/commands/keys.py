"""`strop keys`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from strop.cli.commands import AsJson
from strop.cli.terminal import print_json, print_table, say
from strop_schemas.errors import StropError

if TYPE_CHECKING:
    from strop_streams.kafka.store import KafkaStore

app = typer.Typer(name="keys", help="The keys that sign operator events on Kafka.", no_args_is_help=True)


@contextmanager
def _kafka_store() -> Iterator["KafkaStore"]:
    from strop_streams.kafka.store import KafkaStore
    from strop_streams.settings import Settings
    from strop_streams.store import open_store

    if not Settings.from_environment().kafka:
        raise StropError("keys are for Kafka: the embedded store trusts whoever can write its folder")
    with open_store() as store:
        assert isinstance(store, KafkaStore)
        yield store


@app.command()
def create() -> None:
    """Print a new key pair. Nothing is stored or sent."""
    from strop_streams.kafka.signing import create_key

    private_key, public_key = create_key()
    say(f"STROP_OPERATOR_KEY={private_key}\nSTROP_OPERATOR_PUBLIC_KEY={public_key}")


@app.command()
def add(
    name: Annotated[str, typer.Argument(help="Whose key it is.")],
    public_key: Annotated[str, typer.Argument(help="The public half, from `strop keys create`.")],
) -> None:
    """Let another key sign operator events from now on."""
    from strop_streams.kafka.keyring import KeyChange
    from strop_streams.kafka.keys import change_key

    if not re.fullmatch("[0-9a-fA-F]{64}", public_key) or not 0 < len(name) <= 64:
        raise StropError("give a name of up to 64 characters, and a public key of 64 hexadecimal digits")
    with _kafka_store() as store:
        change_key(store, KeyChange("key_added", public_key.lower(), name))
    say(f"Added the key of {name}. Its holder sets STROP_OPERATOR_KEY; STROP_OPERATOR_PUBLIC_KEY stays as it is.")


@app.command()
def retire(key: Annotated[str, typer.Argument(help="Its name, or the public key.")]) -> None:
    """Reject what a key signs from now on. What it signed before stands."""
    from strop_streams.kafka.keyring import KeyChange
    from strop_streams.kafka.keys import change_key, current_keyring

    with _kafka_store() as store:
        found = [public for public, it in current_keyring(store).keys.items() if key in (public, it.name)]
        if len(found) != 1:
            raise StropError(f"{len(found)} keys have that name: give a public key from `strop keys list`")
        change_key(store, KeyChange("key_retired", found[0]))
    say("Retired the key.")


@app.command("list")
def list_keys(as_json: AsJson = False) -> None:
    """Show every key, with when it was added and retired."""
    from strop_streams.kafka.keys import current_keyring

    def time(stamp: int | None) -> str | None:
        return datetime.fromtimestamp(stamp // 10**6, UTC).isoformat() if stamp else None

    with _kafka_store() as store:
        keys = current_keyring(store).keys
    columns = ("name", "public_key", "added", "retired")
    rows = [(key.name, public, time(key.added), time(key.retired)) for public, key in keys.items()]
    if as_json:
        print_json([dict(zip(columns, row, strict=True)) for row in rows])
    else:
        print_table(columns, rows)

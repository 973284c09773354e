"""Access tokens. Only their hashes are kept, in one file under STROP_HOME."""

import hmac
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import msgspec
from filelock import FileLock

from strop.app.roles import Role
from strop.atomic_files import replace_file
from strop_schemas import limits
from strop_schemas.errors import StropError

_NAME = re.compile(r"\w[\w.@-]{0,63}")


class Token(msgspec.Struct, frozen=True, omit_defaults=True):
    """`agents` are names in which `*` stands for any text. None means every agent."""

    name: str
    role: Role
    created: datetime
    sha256: str
    agents: tuple[str, ...] | None = None


def hash_of(secret: str) -> str:
    """A token is 256 random bits, so it needs no salt and no slow hash."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    """Notices at every call whether another process has changed the file."""

    def __init__(self, home: Path) -> None:
        self._path = home / "tokens.json"
        self._cached: tuple[object, list[Token]] = (None, [])

    def all(self) -> list[Token]:
        try:
            stat = self._path.stat()
            version = (stat.st_ino, stat.st_mtime_ns, stat.st_size)
            if version != self._cached[0]:
                self._cached = version, msgspec.json.decode(self._path.read_bytes(), type=list[Token])
        except FileNotFoundError:
            return []
        except (OSError, ValueError) as error:
            raise StropError(f"cannot read the tokens in {self._path}: {error}") from None
        return self._cached[1]

    def find(self, secret: str) -> Token | None:
        return self.with_hash(hash_of(secret))

    def with_hash(self, digest: str) -> Token | None:
        matches = [token for token in self.all() if hmac.compare_digest(token.sha256, digest)]
        return matches[0] if matches else None

    def create(self, name: str, role: Role, agents: Sequence[str] = ()) -> str:
        """Returns the secret, which cannot be had again."""
        if not _NAME.fullmatch(name):
            raise StropError("a token's name is up to 64 letters, digits, dots, dashes, underscores and @")
        if not all(0 < len(it) <= limits.NAME_CHARS and it.isprintable() for it in agents):
            raise StropError(f"--agent is 1 to {limits.NAME_CHARS} printable characters")
        scope = tuple(sorted(set(agents))) or None
        # Clients whose tokens are for different agents must not share a spool, and tell that from the middle part.
        secret = f"strop_{hash_of(repr(scope))[:8] + '_' if scope else ''}{secrets.token_hex(32)}"
        with self._changing() as tokens:
            if name in tokens:
                raise StropError(f"a token named {name} exists: choose another name, or revoke it first")
            tokens[name] = Token(name, role, datetime.now(UTC).replace(microsecond=0), hash_of(secret), scope)
        return secret

    def revoke(self, name: str) -> None:
        with self._changing() as tokens:
            if not tokens.pop(name, None):
                raise StropError(f"no token is named {name}: `strop token list` shows them")

    @contextmanager
    def _changing(self) -> Iterator[dict[str, Token]]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self._path.with_suffix(".lock")):
            tokens = {token.name: token for token in self.all()}
            yield tokens
            replace_file(self._path, msgspec.json.format(msgspec.json.encode(list(tokens.values()))))

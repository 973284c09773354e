"""Who is calling, and what they may touch."""

import getpass
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from strop.app.roles import Role
from strop.formats import first_few, quoted
from strop_schemas.errors import Forbidden


@dataclass(frozen=True)
class Caller:
    """`agents` are names in which `*` stands for any text. None means every agent."""

    name: str | None
    roles: frozenset[Role]
    agents: tuple[str, ...] | None = None

    @classmethod
    def with_role(cls, name: str | None, role: Role, agents: tuple[str, ...] | None = None) -> Self:
        return cls(name, frozenset(Role if role is Role.operator else [role]), agents)

    @classmethod
    def local(cls) -> Self:
        """Whoever can open the store itself may do anything."""
        return cls.with_role(getpass.getuser(), Role.operator)

    def require(self, role: Role, action: str) -> None:
        if role not in self.roles:
            raise Forbidden(f"{action} needs a token with the role {role}")

    def covers(self, agent: str) -> bool:
        return self.agents is None or bool(self._pattern.fullmatch(agent))

    def require_agent(self, agent: str) -> None:
        if not self.covers(agent):
            raise Forbidden(f"this token is not for the agent {quoted(agent)}, only for {first_few(self.agents or ())}")

    def require_every_agent(self, action: str) -> None:
        if self.agents is not None:
            raise Forbidden(f"{action} needs a token for every agent, and this one is for {first_few(self.agents)}")

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        from fnmatch import translate

        return re.compile("|".join(translate(re.sub(r"[?[]", r"[\g<0>]", name)) for name in self.agents or ()))

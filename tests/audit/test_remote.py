"""The audit, SQL and erasure through a server, with a token for one of two agents."""

import json

from tests.support.server import serving


def test_a_confined_token_reaches_only_its_agent(learned, lines, monkeypatch):
    strop, other = learned, next(line for line in lines if line.get("agent") == "agent-0" and "seq" in line)
    with serving(trusts_loopback=False) as server:
        monkeypatch.setenv("STROP_TOKEN", server.token("operator", "ops", agents=["agent-1"]))
        monkeypatch.setenv("STROP_URL", server.url)
        assert strop.sql("SELECT DISTINCT agent FROM runs") == [{"agent": "agent-1"}]
        assert "Unknown" in strop.call("sql", "SELECT nothing FROM runs").err
        assert {json.loads(line).get("agent") for line in strop.output("export").splitlines()} == {None, "agent-1"}
        assert [state["agent"] for state in strop.json("replay")] == ["agent-1"]
        assert {change["agent"] for change in strop.json("diff", "start", "now")} == {"agent-1"}
        assert "no decision" in strop.call("replay", "--until", other["decision_id"]).err
        own = sum(line.get("agent") == "agent-1" and "seq" in line for line in lines)
        assert strop.json("replay", "--verify")["decisions"] == own

        assert "every agent" in strop.call("erase", "--context", "region=eu", "--yes").err
        strop.output("erase", "--context", "region=eu", "--agent", "agent-1", "--yes")
        assert server.sql("SELECT DISTINCT agent FROM runs WHERE notEmpty(context)") == [{"agent": "agent-0"}]
        assert server.sql("SELECT operator FROM erasures") == [{"operator": "ops"}]
        for command in (["rebuild"], ["backup", "file"], ["restore", "file"], ["prune"]):
            assert "cannot go through a server" in strop.call(*command).err

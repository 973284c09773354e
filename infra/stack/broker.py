"""One Apache Kafka node in KRaft mode, tuned to start quickly."""

import secrets
import subprocess
from collections.abc import Mapping
from pathlib import Path

from infra.stack.jars import kafka_classpath, require_program
from infra.stack.ports import HOST
from infra.stack.server import Server, StackError

_JVM_FLAGS = (
    "-Xms128m",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
)

_SECURITY = "org.apache.kafka.common.security"
_SETTINGS: Mapping[str, object] = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512,OAUTHBEARER",
    "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{_SECURITY}.scram.ScramLoginModule required;",
    # Kafka's default validator, which reads an unsigned token's subject and expiry.
    "listener.name.sasl.oauthbearer.sasl.jaas.config": (
        f'{_SECURITY}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
    ),
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS;User:strop",
    "auto.create.topics.enable": "false",
    # Groups and transactions on one node.
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    # Tests wait for rebalances and for dead workers to be noticed.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    # A start waits for a few heartbeats, and a start after a crash for the old session to end.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    # Tests look for erased text on the disk.
    "log.initial.task.delay.ms": 0,
    "log.retention.check.interval.ms": 1000,
    "log.segment.delete.delay.ms": 0,
    "num.network.threads": 2,
    "num.io.threads": 2,
    "background.threads": 2,
    "log.cleaner.dedupe.buffer.size": 4 * 2**20,
}


class Broker(Server):
    """Listens in plain text on `address`, and with SASL on `sasl_address`. `settings` override the defaults.

    `user` signs in with PLAIN and may do anything. The `scram_users` may do only what ACLs grant them.
    """

    name = "Apache Kafka"
    user = "strop"
    scram_users = ("agent", "auditor", "operator", "worker")

    def __init__(self, folder: Path, settings: Mapping[str, object] | None = None) -> None:
        java = require_program("java", "Java 17 or later")
        self.classpath = kafka_classpath()
        super().__init__(folder)
        self._java = [java, *_JVM_FLAGS, "-cp", self.classpath]
        self.address = f"{HOST}:{self.port}"
        self.sasl_address = f"{HOST}:{self._reserve_port()}"
        self.password = secrets.token_hex(16)
        controller = f"{HOST}:{self._reserve_port()}"
        listeners = f"PLAINTEXT://{self.address},SASL://{self.sasl_address}"
        login = f'{_SECURITY}.plain.PlainLoginModule required user_{self.user}="{self.password}";'
        self.data = self.folder / "data"
        self.settings = {
            **_SETTINGS,
            "log.dirs": self.data,
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "controller.quorum.voters": f"1@{controller}",
            "listener.name.sasl.plain.sasl.jaas.config": login,
            **(settings or {}),
        }

    def _prepare(self) -> list[str]:
        properties = self.folder / "server.properties"
        properties.write_text("".join(f"{name}={value}\n" for name, value in self.settings.items()))
        if not (self.data / "meta.properties").exists():
            self._format_storage(properties)
        return [*self._java, "kafka.Kafka", str(properties)]

    def _format_storage(self, properties: Path) -> None:
        cluster = f"--cluster-id={secrets.token_urlsafe(16)}"
        users = [f"--add-scram=SCRAM-SHA-512=[name={name},password={self.password}]" for name in self.scram_users]
        result = subprocess.run(
            [*self._java, "kafka.tools.StorageTool", "format", cluster, f"--config={properties}", *users],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        if result.returncode:
            cause = " ".join(result.stderr.splitlines()[:2])
            raise StackError(f"{self.name}, which needs Java 17 or later, could not format its storage: {cause}")

"""Where messages go. Only the server's environment names a destination. An address is a secret, and is never logged."""

import json
import logging
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Protocol

import httpx

from strop.server.notifications.messages import Message
from strop_schemas.errors import StropError, Unreachable

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 15
# The receiver has read this message and will never take it. Any other failure may pass, and is tried again.
_UNACCEPTABLE = (400, 413, 422)


class Destination(Protocol):
    name: str
    address: str

    def send(self, message: Message) -> None:
        """Raises Unreachable if it should be tried again."""


class Webhook:
    """Posts as Standard Webhooks specifies."""

    name = "webhook"

    def __init__(self, address: str, secret: str) -> None:
        from standardwebhooks import webhooks

        self.address = address
        try:
            is_valid = (url := httpx.URL(address)).scheme in ("http", "https") and bool(url.host)
        except httpx.InvalidURL:
            is_valid = False
        if not is_valid:
            raise StropError("STROP_WEBHOOK_URL must be an http or https URL")
        try:
            self._signer = webhooks.Webhook(secret)
        except (ValueError, webhooks.EmptyWebhookSecretError):
            advice = 'such as "whsec_$(openssl rand -base64 32)"'
            raise StropError(f"STROP_WEBHOOK_URL needs STROP_WEBHOOK_SECRET, a key in base64 {advice}") from None

    def send(self, message: Message) -> None:
        body, now = json.dumps(message.payload), datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(message.id, now, body),
        }
        try:
            # Streamed, so that the reply's body is never read.
            with httpx.stream("POST", self.address, content=body, headers=headers, timeout=_TIMEOUT_SECONDS) as reply:
                status = reply.status_code
        except httpx.HTTPError as error:
            raise Unreachable(f"the webhook cannot be reached: {type(error).__name__}") from None
        if status in _UNACCEPTABLE:
            logger.error("the webhook refused message %s with status %d, so it is not sent again", message.id, status)
        elif not reply.is_success:
            raise Unreachable(f"the webhook answered with status {status}")


class Chat:
    """Any service that Apprise knows, mail included."""

    def __init__(self, address: str, number: int) -> None:
        from apprise import Apprise

        self.name, self.address, self._apprise = f"chat_{number}", address, Apprise()
        if not self._apprise.add(address):
            raise StropError(f"address {number} of STROP_NOTIFY is not a URL that Apprise knows")

    def send(self, message: Message) -> None:
        if not self._apprise.notify(message.text, message.title, body_format="text"):
            raise Unreachable(f"{self.name} of STROP_NOTIFY did not take a message")


def destinations_in(environment: Mapping[str, str]) -> list[Destination]:
    addresses = dict.fromkeys(environment.get("STROP_NOTIFY", "").split())
    found: list[Destination] = [Chat(address, number) for number, address in enumerate(addresses, 1)]
    url, secret = (environment.get(it, "").strip() for it in ("STROP_WEBHOOK_URL", "STROP_WEBHOOK_SECRET"))
    return [*found, Webhook(url, secret)] if url else found

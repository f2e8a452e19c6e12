"""Requests to one DynamoDB table: signed, consistent, and sent again through throttling and outages.

A write may therefore arrive twice; callers make that harmless. Items are plain dicts of text, integers and
bytes. The table also keeps the service's time, which is the one clock that all machines share.
"""

from __future__ import annotations

import json
import os
import random
import re
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import lru_cache
from math import inf
from typing import Any

import urllib3

from ..aws.credentials import CredentialSource
from ..aws.sigv4 import sign
from ..core.errors import ConfigError, ProviderError, StoreError
from ..transport.endpoint import Endpoint
from .patience import SILENCE_S, Patience

Item = dict[str, Any]
Key = tuple[str, str]  # `pk`, the partition, and `sk`, the place in it

_ATTEMPT_S = 5.0
_BATCH = 25  # the most that BatchWriteItem takes
_PASSING = (
    "Throttling",
    "ProvisionedThroughput",
    "RequestLimit",
    "TransactionInProgress",
    "TransactionConflict",
)
_jitter = random.SystemRandom()


class Rejected(StoreError):
    """DynamoDB said no. For a transaction, `reasons` has a code for each action.

    With `resent`, an earlier copy of the request got no answer, and may have been carried out.
    """

    def __init__(
        self, message: str, code: str = "", reasons: tuple[str, ...] = (), resent: bool = False
    ) -> None:
        super().__init__(message)
        self.code, self.reasons, self.resent = code, reasons, resent


class Table:
    """Safe to share between threads. A forked child opens its own connections."""

    def __init__(
        self, name: str, region: str, url: str, credentials: Callable[[], Any] | None, timeout_s: float
    ) -> None:
        self.name, self.region, self.url, self.timeout_s = name, region, url, timeout_s
        self._credentials = CredentialSource(credentials)
        self._opened: tuple[int, Endpoint] | None = None
        self._ahead_s: float | None = None  # how far the service's clock is ahead of ours

    def __repr__(self) -> str:
        return f"DynamoDBStore({self.name!r}, region={self.region!r})"

    def now(self) -> float:
        """The service's time, to within about a second however wrong this machine's clock is."""
        if self._ahead_s is None:
            self.get(("clock", "-"))  # any reply tells the time
        return time.time() + (self._ahead_s or 0.0)

    def get(self, key: Key) -> Item | None:
        reply = self.call("GetItem", TableName=self.name, Key=_typed_key(key), ConsistentRead=True)
        return _plain(reply["Item"]) if reply.get("Item") else None

    def query(
        self, partition: str, first: str = "0", last: str = "~", *, step: int = 1000, only: str = ""
    ) -> Iterator[Item]:
        """The items from `first` to `last`, inclusive, fetched `step` at a time. `only` names attributes."""
        request: Item = {
            "KeyConditionExpression": "pk = :pk AND sk BETWEEN :first AND :last",
            "ExpressionAttributeValues": _typed({":pk": partition, ":first": first, ":last": last}),
        }
        if only:
            request["ProjectionExpression"] = only
        while True:
            reply = self.call("Query", TableName=self.name, ConsistentRead=True, Limit=step, **request)
            yield from map(_plain, reply.get("Items", ()))
            if not reply.get("LastEvaluatedKey"):
                return
            request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]

    def write(self, action: Item, timeout_s: float = inf) -> bool:
        """Do one `put` or `delete` by itself. False if its condition does not hold."""
        [(kind, request)] = action.items()
        try:
            self.call(f"{kind}Item", timeout_s, TableName=self.name, **request)
        except Rejected as error:
            if error.code != "ConditionalCheckFailedException":
                raise
            return False
        return True

    def transact(self, actions: list[Item]) -> None:
        """Do all of `actions` or none. `Rejected`, with `reasons`, if a condition does not hold."""
        named = [{kind: {"TableName": self.name, **body} for kind, body in each.items()} for each in actions]
        self.call("TransactWriteItems", TransactItems=named, ClientRequestToken=new_id())

    def delete_all(self, keys: list[Key]) -> None:
        pending = [{"DeleteRequest": {"Key": _typed_key(key)}} for key in keys]
        failures = 0
        while pending:
            reply = self.call("BatchWriteItem", RequestItems={self.name: pending[:_BATCH]})
            throttled = reply.get("UnprocessedItems", {}).get(self.name, [])
            pending[:_BATCH] = throttled  # some always go through, or the request itself is throttled
            failures = failures + 1 if throttled else 0
            if throttled:
                time.sleep(_backoff_s(failures))

    def call(self, operation: str, timeout_s: float = inf, **request: Any) -> Item:
        patience, failures, resent = Patience(min(timeout_s, self.timeout_s)), 0, False
        while True:
            try:
                status, reply = self._send(operation, request, patience)
            except (ConfigError, ProviderError) as error:  # no credentials
                if not getattr(error, "retryable", False):
                    raise StoreError(f"{self!r} failed: {error}") from error
                reason = str(error)
            except (OSError, urllib3.exceptions.HTTPError) as error:
                if "CERTIFICATE" in str(error):
                    raise StoreError(
                        f"{self!r} failed: the certificate of {self.url} is not trusted"
                    ) from None
                reason, resent = f"no answer from {self.url} ({type(error).__name__})", True
            else:
                if status == 200:
                    return reply
                reason, resent = self._judge(status, reply, failures, resent), resent or status >= 500
                if "CancellationReasons" in reply:  # that transaction is over, so the next is a new one
                    request["ClientRequestToken"] = new_id()
            failures += 1
            if why := patience.ended():
                raise StoreError(f"{self!r} gave up {why}: {reason}")
            time.sleep(min(_backoff_s(failures), patience.remaining_s + 0.02))

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened and opened[0] == os.getpid():
            opened[1].close()

    def _judge(self, status: int, reply: Item, failures: int, resent: bool) -> str:
        """Raise `Rejected`, or give the reason for which to try again."""
        code = str(reply.get("__type", f"HTTP {status}")).rpartition("#")[2]
        # The rest of a complaint about a signature quotes our headers, session token and all.
        message = str(reply.get("message") or reply.get("Message") or "").partition("\n")[0][:300]
        reasons = tuple(each.get("Code", "None") for each in reply.get("CancellationReasons", ()))
        passing = (
            status >= 500 or status == 429 or any(each.startswith(_PASSING) for each in (code, *reasons))
        )
        if not failures and (code.startswith("ExpiredToken") or message.startswith("Signature ")):
            self._credentials.forget()  # and if it was our clock that was wrong, this reply has set it
            passing = True
        if passing and "ConditionalCheckFailed" not in reasons:
            return f"{code}: {message}"
        if code == "ResourceNotFoundException":
            message = "there is no such table in that region; make it with create_table()"
        raise Rejected(f"{self!r} failed: {code}: {message}", code, reasons, resent)

    def _send(self, operation: str, request: Item, patience: Patience) -> tuple[int, Item]:
        endpoint = self._endpoint()
        body, keys = json.dumps(request).encode(), self._credentials.get()
        headers = {
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": f"DynamoDB_20120810.{operation}",
        }
        sent_at = time.time()
        now = sent_at + (self._ahead_s or 0.0)
        headers |= sign(
            "POST", self.url, headers, body, service="dynamodb", region=self.region, credentials=keys, now=now
        )
        timeout_s = max(SILENCE_S, min(_ATTEMPT_S, patience.remaining_s / 2))  # leaves time for another try
        response = endpoint.post(headers, body, timeout_s)
        self._set_clock(response.headers.get("Date", ""), sent_at)
        with suppress(ValueError):
            if isinstance(reply := json.loads(response.data), dict):
                return response.status, reply
        if response.status == 200:
            raise StoreError(f"{self!r} failed: {self.url} does not answer as DynamoDB does")
        code = re.search(rb"<Code>(\w+)</Code>", response.data)  # a gateway in front answers in XML
        return response.status, {"__type": code[1].decode()} if code else {}

    def _endpoint(self) -> Endpoint:
        opened = self._opened
        if opened is None or opened[0] != os.getpid():
            try:
                opened = self._opened = os.getpid(), Endpoint(self.url)
            except (TypeError, ValueError):  # TypeError is from requests before 2.32.2
                # The error's own text could show a proxy's password.
                raise StoreError(f"{self!r} failed: {self.url}, or its proxy, is no valid address") from None
            except OSError as error:
                raise StoreError(f"{self!r} failed: its CA bundle cannot be read: {error}") from None
        return opened[1]

    def _set_clock(self, date: str, sent_at: float) -> None:
        """`date` was stamped, in whole seconds, between `sent_at` and now. Move only as far as it proves."""
        ahead_s = self._ahead_s or 0.0
        with suppress(TypeError, ValueError):
            stamp = _timestamp(date)
            ahead_s = min(max(ahead_s, stamp - time.time()), stamp + 1 - sent_at)
        self._ahead_s = ahead_s


def put(key: Key, item: Item, condition: Item | None = None) -> Item:
    return {"Put": {"Item": {**_typed_key(key), **_typed(item)}, **(condition or {})}}


def delete(key: Key, condition: Item | None = None) -> Item:
    return {"Delete": {"Key": _typed_key(key), **(condition or {})}}


def check(key: Key, condition: Item) -> Item:
    return {"ConditionCheck": {"Key": _typed_key(key), **condition}}


def where(expression: str, **values: object) -> Item:
    """A condition, with `:name` for each of `values`."""
    if not values:
        return {"ConditionExpression": expression}
    named = {f":{name}": value for name, value in values.items()}
    return {"ConditionExpression": expression, "ExpressionAttributeValues": _typed(named)}


def new_id() -> str:
    return os.urandom(16).hex()


@lru_cache(maxsize=1)  # all replies within a second bear the same date
def _timestamp(date: str) -> float:
    return parsedate_to_datetime(date).timestamp()


def _backoff_s(failures: int) -> float:
    return _jitter.uniform(0.5, 1) * min(0.5, 0.0125 * (1 << min(failures, 6)))


def _typed_key(key: Key) -> Item:
    return _typed({"pk": key[0], "sk": key[1]})


def _typed(item: Item) -> Item:
    typed = {}
    for name, value in item.items():
        if isinstance(value, bytes):
            typed[name] = {"B": b64encode(value).decode()}
        else:
            typed[name] = {"S" if isinstance(value, str) else "N": str(value)}
    return typed


def _plain(typed: Item) -> Item:
    readers: dict[str, Callable[[str], object]] = {"B": b64decode, "N": int}
    return {
        name: readers.get(kind, str)(text) for name, value in typed.items() for kind, text in value.items()
    }

"""DynamoDB for tests: moto with signature checks on, behind our scriptable server.

moto's tables have no locks, so it gets one request at a time. It ignores `ClientRequestToken`, which makes
a request that is sent twice harder on us than DynamoDB is. It has no 4 MB limit, so that is checked here.
"""

import copy
import json
import os
import re
import threading
import uuid
import weakref
from contextlib import contextmanager

import pytest

from tests.server import Reply, Server

REGION = "us-east-1"
# All that a store may do with its table. moto enforces this; it judges a transaction by its own name.
ACTIONS = "GetItem PutItem DeleteItem Query BatchWriteItem TransactWriteItems CreateTable DescribeTable"
PARTITION = re.compile(rb'"pk": ?{"S": ?("(?:[^"\\]|\\.)*")')


def operation(request):
    return request.headers["X-Amz-Target"].partition(".")[2]


def refusal(code, status=400, **fields):
    return Reply({"__type": f"com.amazonaws.dynamodb.v20120810#{code}", "message": "no", **fields}, status)


class Moto:
    """The service, with one user whose `keys` are the only ones that it accepts."""

    def __init__(self, patch):
        from moto import settings
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.dynamodb.models import DynamoType, Table, dynamodb_backends
        from moto.iam.models import iam_backends
        from moto.moto_server.werkzeug_app import create_backend_app

        iam = iam_backends[DEFAULT_ACCOUNT_ID]["global"]
        iam.create_user(REGION, "store")
        allowed = {"Effect": "Allow", "Action": [f"dynamodb:{a}" for a in ACTIONS.split()], "Resource": "*"}
        iam.put_user_policy("store", "table", json.dumps({"Version": "2012-10-17", "Statement": [allowed]}))
        key = iam.create_access_key("store")
        self.keys = key.access_key_id, key.secret_access_key
        self.backend = dynamodb_backends[DEFAULT_ACCOUNT_ID][REGION]
        self.lock = threading.RLock()
        self._client = create_backend_app("dynamodb").test_client(use_cookies=False)
        self._settings = settings

        # moto copies a whole table for each transaction, and sorts it for each query. These two spare it
        # that. Items need no copying, since the store replaces them and never updates one.
        def backup(table, _):
            saved = copy.copy(table)
            saved.items = table.items.copy()
            for key in (DynamoType({"S": json.loads(text)}) for text in PARTITION.findall(self._body)):
                saved.items[key] = table.items[key].copy()
            return saved

        def query_one_partition(table, key, *rest, query=Table.query, **named):
            part = copy.copy(table)
            part.items = {key: table.items[key]}
            return query(part, key, *rest, **named)

        patch.setattr(Table, "__deepcopy__", backup, raising=False)
        patch.setattr(Table, "query", query_one_partition)

    def answer(self, request):
        if operation(request) == "TransactWriteItems" and len(request.body) > 4_000_000:
            return refusal("ValidationException")
        headers = dict(request.headers)
        with self.lock, pytest.MonkeyPatch.context() as patch:
            patch.setattr(self._settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
            self._body = request.body
            reply = self._client.post(request.path, data=request.body, headers=headers)
        return Reply(reply.data, reply.status_code)


class Dynamo(Server):
    """One new table's server. Script faults in `steps`; `answer` is the step that lets moto reply.

    A killed process's leases end at once, to spare each test a wait of `lease_s`. With `EZAI_TEST_LEASE_S`
    set, stores have that lease and tests wait for it.
    """

    serving = weakref.WeakValueDictionary()  # by `store_url`
    keeps_alive = False  # an idle connection keeps a thread here, and some tests wait for all new threads

    def __init__(self, moto, tls=None):
        self.moto, self.table = moto, "test-" + uuid.uuid4().hex
        self.skips_waits = "EZAI_TEST_LEASE_S" not in os.environ
        super().__init__(then=self.answer, tls=tls)
        self.store_url = f"dynamodb://{self.table}?{self.url}"
        self.serving[self.store_url] = self

    @contextmanager
    def throttling_writes(self):
        def step(request):
            return (
                refusal("ThrottlingException") if operation(request) == "TransactWriteItems" else self.answer
            )

        self.then = step
        try:
            yield
        finally:
            self.then = self.answer

    def answer(self, request):
        with self.moto.lock:
            if self.skips_waits and operation(request) == "PutItem":
                self._end_lease_of_the_dead(request.json["Item"]["pk"]["S"])
            reply = self.moto.answer(request)
        if not self.keeps_alive:
            reply.headers["Connection"] = "close"
        return reply

    def items(self):
        """All that the table holds, as DynamoDB would send it."""
        with self.moto.lock:
            return [item.to_json()["Attributes"] for item in self.moto.backend.tables[self.table].all_items()]

    def _end_lease_of_the_dead(self, partition):
        from moto.dynamodb.models import DynamoType

        if partition.startswith("claim#") and self.table in self.moto.backend.tables:
            for lease in self.moto.backend.tables[self.table].items[DynamoType({"S": partition})].values():
                try:
                    os.kill(int(lease.attrs["holder"].value.partition("-")[0]), 0)  # only asks if it lives
                except ProcessLookupError:
                    lease.attrs["expires_ms"] = DynamoType({"N": "0"})


def open_dynamodb(url, **options):
    from ezai_lite.store.dynamodb import DynamoDBStore

    table, _, endpoint_url = url.removeprefix("dynamodb://").partition("?")
    options.setdefault("lease_s", float(os.environ.get("EZAI_TEST_LEASE_S", "60")))
    return DynamoDBStore(table, region=REGION, endpoint_url=endpoint_url, **options)


@pytest.fixture(scope="session")
def moto_service():
    pytest.importorskip("moto", reason="moto is not installed")
    if os.name != "posix":
        pytest.skip("the test server asks whether processes live in a way that would end them on Windows")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield Moto(patch)


@pytest.fixture
def dynamo(moto_service, monkeypatch):
    """The server of a new, empty table. The keys for it are in the environment."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", moto_service.keys[0])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", moto_service.keys[1])
    monkeypatch.delenv("AWS_SESSION_TOKEN", raising=False)
    with Dynamo(moto_service) as server:
        with open_dynamodb(server.store_url) as store:
            store.create_table()
        server.requests.clear()
        yield server
    with moto_service.lock:
        moto_service.backend.tables.pop(server.table, None)

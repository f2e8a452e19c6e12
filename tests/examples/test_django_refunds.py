"""The Django example as a real server, on SQLite and on PostgreSQL, used through its forms."""

import html
import re
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import pytest
import requests

from ezai_lite import SQLiteStore
from tests.examples.programs import EXAMPLES, environment, on, results, run, serving
from tests.server import HANG, Server, chat, error
from tests.stores import sql
from tests.support import free_port

pytest.importorskip("django", minversion="5.1")
pytestmark = pytest.mark.slow

EXAMPLE = EXAMPLES / "django_refunds"
MANAGE = EXAMPLE / "manage.py"
SET_UP = """
from django.contrib.auth.models import User
from django.core.management import call_command
from tests.support import free_port
call_command("makemigrations", check=True, dry_run=True)
call_command("migrate")
for name in ("customer", "other", "staff"):
    User.objects.create_user(name, password="password", is_staff=name == "staff")
"""
NOTE = ("add_note", {"order_id": 1, "text": "It leaks."})
OUTAGE = error(400, "the model is unavailable")


def refund(cents, order_id=1):
    return "refund", {"order_id": order_id, "cents": cents}


class Shop:
    def __init__(self, folder, model, postgres, stack):
        self.folder, self.model, self.postgres, self.stack = folder, model, postgres, stack
        settings = "from shop.settings import *\n"
        settings += "PASSWORD_HASHERS = ['django.contrib.auth.hashers.MD5PasswordHasher']\n"  # for speed
        if postgres:
            sql(postgres.url(), "CREATE DATABASE shop")
            database = {"NAME": "shop", "USER": "postgres", "HOST": "127.0.0.1", "PORT": postgres.port}
            settings += f"DATABASES['default'] = dict({database}, ENGINE='django.db.backends.postgresql')\n"
        (folder / "tested.py").write_text(settings)
        self.options = ["--settings", "tested", "--pythonpath", str(folder)]
        self.variables = {"SHOP_DATA": str(folder), **on(model)}
        run(MANAGE, "shell", "-c", SET_UP, *self.options, cwd=folder, **self.variables)
        self.start()
        self.users = {name: requests.Session() for name in ("customer", "other", "staff", "nobody")}
        for name, browser in self.users.items():
            stack.enter_context(browser).get(f"{self.url}/accounts/login/")
            self.post(name, "/accounts/login/", username=name, password="password")

    def start(self):
        port = free_port()
        command = [sys.executable, str(MANAGE), "runserver", "--noreload", f"127.0.0.1:{port}", *self.options]
        self.process = self.stack.enter_context(serving(command, port, env=environment(**self.variables)))
        self.url = f"http://127.0.0.1:{port}"

    def sql(self, statement):
        if self.postgres:
            return sql(self.postgres.url("shop"), statement)
        with closing(sqlite3.connect(self.folder / "shop.db", timeout=60, isolation_level=None)) as database:
            return database.execute(statement).fetchall()

    def post(self, user, path, **fields):
        """The status of the reply, which is 302 once the request has committed."""
        browser = self.users[user]
        fields["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
        return browser.post(self.url + path, fields, allow_redirects=False).status_code

    def page(self, user):
        return self.users[user].get(self.url).text

    def buttons(self):
        """The address and the pending id behind each Approve button that staff see."""
        found = re.findall(
            r'action="(/cases/[^"]+)".*?"approve" value="(.*?)"', self.page("staff"), re.DOTALL
        )
        return [(path, html.unescape(id)) for path, id in found]

    def complain(self, *script):
        self.model.steps += script
        return self.post("customer", "/cases/", message="My kettle leaks.")

    def decide(self, button, *script, verdict="approve", user="staff"):
        self.model.steps += script
        return self.post(user, button[0], **{verdict: button[1]})

    def paused(self, cents=1500):
        assert self.complain(chat(calls=[refund(cents)])) == 302
        [button] = self.buttons()
        return button

    def paid(self):
        amounts = [cents for (cents,) in self.sql("SELECT cents FROM shop_refund ORDER BY id")]
        assert self.sql("SELECT sum(refunded_cents) FROM shop_order") == [(sum(amounts),)]
        return amounts

    def count(self, table):
        return self.sql(f"SELECT count(*) FROM shop_{table}")[0][0]

    @contextmanager
    def broken(self):
        """Within the block, saving a case fails: the last thing that a request does."""
        if self.postgres:
            self.sql(
                "ALTER TABLE shop_case ADD CONSTRAINT no CHECK (answer = '' AND pending = '[]') NOT VALID"
            )
        else:
            self.sql(
                "CREATE TRIGGER no_update BEFORE UPDATE ON shop_case BEGIN SELECT RAISE(ABORT, 'no'); END"
            )
        try:
            yield
        finally:
            self.sql(
                "ALTER TABLE shop_case DROP CONSTRAINT no" if self.postgres else "DROP TRIGGER no_update"
            )

    def last_run(self):
        with SQLiteStore(self.folder / "journal.db") as journal:
            return journal.runs(limit=1)[0]


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres_server") if request.param == "postgres" else None
    with Server() as model, ExitStack() as stack:
        yield Shop(tmp_path_factory.mktemp("shop"), model, postgres, stack)
    if postgres:
        sql(postgres.url(), "DROP DATABASE shop WITH (FORCE)")


@pytest.fixture
def shop(server):
    for table in ("receipt", "case", "note", "refund", "order"):
        server.sql(f"DELETE FROM shop_{table}")
    server.sql(
        "INSERT INTO shop_order (id, customer_id, item, paid_cents, refunded_cents)"
        " VALUES (1, 1, 'kettle', 4000, 0), (2, 2, 'toaster', 3000, 0)"
    )
    server.model.steps.clear()
    server.model.requests.clear()
    yield server
    assert not server.model.steps


def test_the_agents_part_is_under_30_lines():
    [only] = [path for path in EXAMPLE.glob("**/*.py") if "ezai_lite" in path.read_text()]
    assert len([line for line in only.read_text().splitlines() if line.strip()]) < 30


def test_any_number_of_tools_write_inside_the_requests_transaction(shop):
    seen_from_outside = []

    def answer(request):
        seen_from_outside.append(shop.count("note"))
        return chat("<b>Noted</b>")

    assert shop.complain(chat(calls=[("list_orders", {}), *[NOTE] * 70]), answer) == 302
    assert seen_from_outside == [0] and shop.count("note") == 70
    orders, *notes = results(shop.model.requests[-1])
    assert "kettle" in orders and "toaster" not in orders and notes == ["Noted."] * 70
    assert "&lt;b&gt;Noted" in shop.page("customer") and "Noted" not in shop.page("other")


def test_only_staff_approve_and_a_second_approval_pays_nothing(shop):
    button = shop.paused()
    assert shop.decide(button, user="customer") == 403
    shop.decide(button, user="nobody")
    assert shop.paid() == [] and shop.buttons() == [button]
    assert shop.decide(button, chat("Your money is on its way.")) == shop.decide(button) == 302
    assert shop.paid() == [1500] and shop.buttons() == []
    assert "Your money is on its way." in shop.page("customer")


def test_approvals_at_once_pay_once(shop):
    button = shop.paused()
    shop.model.steps.append(chat("Paid."))
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(shop.decide, [button] * 8)) == {302}
    assert shop.paid() == [1500]


def test_a_denial_pays_nothing_even_if_an_approval_follows(shop):
    button = shop.paused()
    assert shop.decide(button, chat("Sorry."), verdict="deny") == shop.decide(button) == 302
    assert shop.paid() == [] and "Denied" in results(shop.model.requests[-1])[0]


def test_a_blank_message_is_refused(shop):
    assert shop.post("customer", "/cases/", message=" ") == 400
    assert shop.count("case") == 0 and not shop.model.requests


def test_a_database_error_undoes_only_its_own_call(shop):
    assert shop.complain(chat(calls=[refund(9000), refund(100, order_id=2), refund(4000)])) == 302
    buttons = shop.buttons()
    assert shop.decide((buttons[0][0], [id for _, id in buttons]), chat(calls=[NOTE]), chat("Done.")) == 302
    too_much, not_theirs, *rest = results(shop.model.requests[-1])
    assert "IntegrityError" in too_much and "DoesNotExist" in not_theirs
    assert rest == ["Refunded 4000 cents.", "Noted."]
    assert shop.paid() == [4000] and shop.count("note") == 1


def test_a_run_whose_first_request_rolled_back_cannot_be_approved(shop):
    with shop.broken():
        assert shop.complain(chat(calls=[NOTE, refund(1500)])) == 500
    orphan = shop.last_run()
    assert orphan.status == "paused" and orphan.calls[0].output == "Noted."
    assert shop.count("note") == 0 and shop.buttons() == []
    assert shop.decide((f"/cases/{orphan.run_id}/", orphan.pending[0].id)) == 404

    assert shop.complain(chat(calls=[NOTE, refund(1500)])) == 302
    assert results(shop.model.requests[-1]) == []  # the model hears nothing of the note that was lost
    assert shop.decide(shop.buttons()[0], chat("Paid.")) == 302
    assert shop.paid() == [1500] and shop.count("note") == 1


def test_approving_again_restores_what_a_rollback_lost_and_no_more(shop):
    assert shop.complain(chat(calls=[NOTE, refund(1500)])) == 302
    [button] = shop.buttons()
    assert shop.decide(button, chat(calls=[NOTE]), OUTAGE) == shop.decide(button, OUTAGE) == 500
    assert [call.output for call in shop.last_run().calls] == ["Noted.", "Refunded 1500 cents.", "Noted."]
    assert shop.paid() == [] and shop.count("note") == 1 and shop.buttons() == [button]
    assert shop.decide(button, chat("Paid.")) == shop.decide(button) == 302
    assert shop.paid() == [1500] and shop.count("note") == 2


def test_a_rollback_after_the_run_is_done_is_made_good_without_the_model(shop):
    button = shop.paused()
    with shop.broken():
        assert shop.decide(button, chat("Your money is on its way.")) == 500
    assert shop.last_run().status == "done" and shop.paid() == []
    assert "Your money" not in shop.page("customer")
    assert shop.decide(button) == 302
    assert shop.paid() == [1500] and "Your money" in shop.page("customer")


def test_a_lost_refund_that_no_longer_fits_is_not_reported_as_paid(shop):
    first = shop.paused(4000)
    assert shop.decide(first, OUTAGE) == 500
    assert shop.complain(chat(calls=[refund(3000)])) == 302
    [second] = set(shop.buttons()) - {first}
    assert shop.decide(second, chat("Paid.")) == 302
    assert shop.decide(first) == 500
    assert shop.paid() == [3000] and shop.buttons() == [first]


def test_a_server_killed_in_the_approving_request_pays_once_after_a_restart(shop):
    button = shop.paused()
    with ThreadPoolExecutor(1) as pool:
        cut_off = pool.submit(shop.decide, button, HANG)
        assert results(shop.model.wait_for(2)) == ["Refunded 1500 cents."]
        shop.process.kill()
        shop.process.wait()
        assert isinstance(cut_off.exception(), requests.ConnectionError)
    shop.start()
    assert shop.paid() == []
    assert shop.decide(button, chat("Paid.")) == 302
    assert shop.paid() == [1500]

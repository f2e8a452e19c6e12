"""The shop's tables. A Case and its Receipts commit or roll back together with what the tools wrote."""

import uuid

from django.conf import settings
from django.db import models, transaction
from django.db.models import F, Q


class Order(models.Model):
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="orders")
    item = models.TextField()
    paid_cents = models.PositiveIntegerField()
    refunded_cents = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(refunded_cents__lte=F("paid_cents")), name="refund_within_paid"
            )
        ]

    def note(self, text):
        self.notes.create(text=text)
        return "Noted."

    def refund(self, cents):
        self.refunds.create(cents=cents)
        Order.objects.filter(pk=self.pk).update(refunded_cents=F("refunded_cents") + cents)
        return f"Refunded {cents} cents."


class Refund(models.Model):
    """Money owed. Whatever pays it out reads committed rows, outside the request."""

    order = models.ForeignKey(Order, models.PROTECT, related_name="refunds")
    cents = models.PositiveIntegerField()


class Note(models.Model):
    order = models.ForeignKey(Order, models.CASCADE, related_name="notes")
    text = models.TextField()


class Case(models.Model):
    """One request of a customer's. Its id is the run's id, and the only way to reach that run."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    customer = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="cases")
    message = models.TextField()
    answer = models.TextField(default="")
    pending = models.JSONField(default=list)

    @transaction.atomic  # a savepoint: an error undoes this call alone, and leaves the transaction usable
    def once(self, call_id, work):
        """Do a call's work, unless its receipt shows that the database has it already."""
        receipt = self.receipts.filter(call_id=call_id).first()
        return (receipt or self.receipts.create(call_id=call_id, output=work())).output


class Receipt(models.Model):
    case = models.ForeignKey(Case, models.CASCADE, related_name="receipts")
    call_id = models.TextField()
    output = models.JSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["case", "call_id"], name="one_receipt_per_call")]

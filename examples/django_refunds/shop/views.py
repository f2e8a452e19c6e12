"""Each request is one transaction. Any error rolls it back, and sending the request again is safe."""

from django.contrib.auth.decorators import login_required
from django.core.exceptions import BadRequest, PermissionDenied
from django.db import transaction
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from .agent import agent, catch_up
from .models import Case

MAX_MESSAGE_CHARS = 2000


@login_required
def cases(request):
    shown = Case.objects.all() if request.user.is_staff else request.user.cases.all()
    return render(request, "cases.html", {"cases": shown.select_related("customer"), "user": request.user})


@require_POST
@login_required
@transaction.atomic
def complain(request):
    """A rollback takes the Case with it, so nobody can approve or continue the run that is left behind."""
    message = request.POST.get("message", "").strip()
    if not 0 < len(message) <= MAX_MESSAGE_CHARS:
        raise BadRequest(f"a message has 1 to {MAX_MESSAGE_CHARS} characters")
    case = request.user.cases.create(message=message)
    return record(case, agent.run(message, run_id=case.id, user_id=request.user.pk, deps=case))


@require_POST
@login_required
@transaction.atomic
def decide(request, case_id):
    """A rollback leaves the Case pending, so staff decide again, and `catch_up` restores the lost writes."""
    if not request.user.is_staff:
        raise PermissionDenied
    case = get_object_or_404(Case.objects.select_for_update(), pk=case_id)  # deciders take turns
    waiting = {call["id"] for call in case.pending}
    approve, deny = (waiting & set(request.POST.getlist(verdict)) for verdict in ("approve", "deny"))
    if not (approve or deny):  # decided already
        return redirect(cases)
    catch_up(case)
    return record(case, agent.resume(case.id, approve=approve, deny=deny, deps=case))


def record(case, result):
    case.answer, case.pending = result.text, [call._asdict() for call in result.pending]
    case.save()
    return redirect(cases)

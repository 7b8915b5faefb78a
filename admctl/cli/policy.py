from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from admctl.cli import options, terminal
from admctl.core import wording
from admctl.core.errors import BadRequest
from admctl.events import MICROSECONDS

if TYPE_CHECKING:
    from admctl.v1.admission_pb2 import GetPolicyHistoryResponse, SetPolicyResponse


class Action(StrEnum):
    HISTORY = "history"
    SET = "set"
    FREEZE = "freeze"
    RESUME = "resume"


@options.with_connection
def policy(
    connection: options.ConnectionOptions,
    action: Annotated[Action, Argument(help="What to do.")] = Action.HISTORY,
    limits: Annotated[list[str] | None, Argument(help="For set: CLASS=LIMIT, one or more.")] = None,
    keep_learning: Annotated[
        bool, Option("--keep-learning", help="For set: let the learner go on from there.")
    ] = False,
    reason: options.Reason = "",
    last: Annotated[
        int,
        Option(min=0, max=2**32 - 1, metavar="N", help="For history: so many changes; 0 is all."),
    ] = 20,
    pool: options.Pool = "",
    as_json: terminal.AsJson = False,
) -> None:
    """Show the history of the limits, set them, or freeze and resume the learner.

    Setting limits also freezes the learner, which would otherwise soon move them.
    """
    from admctl.cli.connection import TIMEOUT_SECONDS, connect
    from admctl.net.proto_json import to_dict
    from admctl.v1 import admission_pb2 as pb

    if bool(limits) != (action == Action.SET):
        raise BadRequest("Limits go with set, as in: admctl policy set voice=10 bulk=4.")
    with connect(connection) as daemon:
        if action == Action.HISTORY:
            question = pb.GetPolicyHistoryRequest(pool=pool, last=last)
            reply = daemon.GetPolicyHistory(question, timeout=TIMEOUT_SECONDS)
        else:
            frozen = action == Action.FREEZE or (action == Action.SET and not keep_learning)
            change = pb.SetPolicyRequest(
                pool=pool, limits=dict(map(_parse, limits or ())), frozen=frozen, reason=reason
            )
            reply = daemon.SetPolicy(change, timeout=TIMEOUT_SECONDS)
    if as_json:
        terminal.print_json(to_dict(reply))
        return
    (_show_history if action == Action.HISTORY else _show_limits)(reply)
    if reply.frozen:
        terminal.say("The learner is frozen, across restarts too, until: admctl policy resume")


def _parse(assignment: str) -> tuple[str, int]:
    name, _, limit = assignment.rpartition("=")
    if not (name and limit.isdecimal() and len(limit) < 10):
        raise BadRequest(f"{assignment!r} is not CLASS=LIMIT, with a whole number for the limit.")
    return name, int(limit)


def _show_limits(reply: "SetPolicyResponse") -> None:
    rows = [(name, reply.limits[name]) for name in reply.class_names]
    terminal.show(terminal.table(("Class", "Limit"), rows))


def _show_history(reply: "GetPolicyHistoryResponse") -> None:
    names = reply.class_names
    rows = [
        (
            wording.duration((reply.time_us - change.time_us) / MICROSECONDS),
            *(change.limits.get(name, "-") for name in names),
            change.reason,
        )
        for change in reply.changes
    ]
    terminal.show(terminal.table(("Ago", *names, "Why"), rows, left=(len(names) + 1,)))

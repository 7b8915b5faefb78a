"""What a status means, in sentences that the command and the page both show."""

import shlex
from collections.abc import Iterator
from math import ceil

from admctl.core.objective import CROWDED
from admctl.core.wording import count, duration, last, percent, some
from admctl.events import Cause
from admctl.server.calls import readiness
from admctl.v1 import admission_pb2 as pb

_SILENT_SECONDS = 10
# How long a takeover is reported, so that a planned upgrade leaves no lasting warning.
_NEWS_SECONDS = 3600
_WHAT_FLOWS_MET = {  # for each cause that counts against a target
    "full": "found the pool full",
    "limit": "met the class's own limit",
    "min_slots": "found the free slots kept as other classes' min_slots",
}


def remarks(status: pb.GetStatusResponse, max_waiting: int) -> Iterator[str]:
    yield from _silence(status)  # first, as the example commands follow it
    yield from _succession(status.daemon)
    yield from _traffic(status)
    yield from _full_queue(status, max_waiting)
    yield from _gateways(status)
    yield from _releases(status)
    yield from _targets(status)
    yield from _comparison(status)


def is_unused(status: pb.GetStatusResponse) -> bool:
    """True if there is no sign that any gateway has ever called the pool."""
    return not (status.traffic.HasField("idle_seconds") or status.traffic.resumed or status.load)


def _silence(status: pb.GetStatusResponse) -> Iterator[str]:
    traffic = status.traffic
    if not traffic.HasField("idle_seconds"):
        since = "this daemon began to decide" if traffic.resumed else "this pool was opened"
        sentence = (
            f"Waiting for traffic: no flow has asked for a slot in the "
            f"{duration(ceil(traffic.counted_seconds))} since {since}."
        )
        if is_unused(status):
            for_json = f" (for JSON, {status.daemon.api})" * bool(status.daemon.api)
            sentence += f" Point a gateway at {status.daemon.listen}{for_json}, or try:"
        elif status.load:
            sentence += " The slots in use are held by flows that were already running."
        yield sentence
    elif traffic.stopped:
        idle = duration(int(traffic.idle_seconds))
        yield f"Traffic has stopped: no flow has asked for a slot for {idle}."


def _succession(daemon: pb.DaemonStatus) -> Iterator[str]:
    if daemon.took_over_from and daemon.took_over_seconds_ago < _NEWS_SECONDS:
        yield (
            f"{duration(ceil(daemon.took_over_seconds_ago))} ago this daemon, process {daemon.pid} "
            f"on {daemon.host}, took over from {daemon.took_over_from}."
        )
    newly_alone = daemon.HasField("alone_seconds") and daemon.alone_seconds < _NEWS_SECONDS
    if newly_alone or (daemon.cluster and not daemon.standbys):
        yield "No standby is ready. If this daemon stops, gateways will fail open."


def _traffic(status: pb.GetStatusResponse) -> Iterator[str]:
    traffic, minute = status.traffic, last(status.traffic.last_minute_seconds)
    if status.shadow:
        yield (
            f"Shadow mode is on, so every flow is let through: {count(status.load, 'slot')} "
            f"really in use, where enforcing would have {status.occupancy:,}."
        )
        yield from readiness.verdict(status)
        if patient := [repr(each.name) for each in status.classes if each.waits.max_wait_seconds]:
            yield (
                f"No flow waits in shadow mode. Some would-be rejections of {some(patient)} "
                "would have waited instead, and might then have been admitted."
            )
    if traffic.dropped_last_minute:
        yield (
            f"Gateways are shedding a flood: they dropped "
            f"{count(traffic.dropped_last_minute, 'first packet')} in the {minute} without "
            "asking. Those are not among the requests or the rejections."
        )
    if traffic.adopted_last_minute:
        yield (
            f"{count(traffic.adopted_last_minute, 'flow')} had already passed when first counted, "
            f"in the {minute}. A gateway failed open, or has just connected."
        )
    if traffic.expired_last_minute and status.expired == status.freed_for_gateways:
        yield (
            f"{count(traffic.expired_last_minute, 'flow')} had to be freed in the {minute}, as a "
            "gateway died or lost their releases."
        )
    elif traffic.expired_last_minute:
        yield (
            f"{count(traffic.expired_last_minute, 'lease')} ran out in the {minute}. A gateway "
            f"is not releasing its flows, or not renewing them within "
            f"{duration(status.lease_seconds)}."
        )


def _full_queue(status: pb.GetStatusResponse, max_waiting: int) -> Iterator[str]:
    if sum(each.waiting for each in status.classes) >= max_waiting:
        yield (
            f"The queue is full, with the {count(max_waiting, 'flow')} that max_waiting allows. "
            "For each newcomer, the newest flow of the last class that is waiting is refused."
        )


def _gateways(status: pb.GetStatusResponse) -> Iterator[str]:
    holding = [each for each in status.gateways if each.slots]
    if gone := [each for each in holding if not each.connected]:
        yield f"{_holders(gone)}: disconnected. Unless it soon returns, its held flows will end."
    if stalled := [e for e in holding if e.connected and e.silent_seconds > _SILENT_SECONDS]:
        yield (
            f"{_holders(stalled)}: connected, but silent for over {_SILENT_SECONDS} s. Ending it "
            "frees them. So does `admctl flows --owner NAME --free`, even if their flows go on."
        )


def _holders(gateways: list[pb.GatewayStatus]) -> str:
    slots = count(sum(each.slots for each in gateways), "slot")
    return f"{slots} held by {some([repr(each.owner) for each in gateways])}"


def _releases(status: pb.GetStatusResponse) -> Iterator[str]:
    if silent := [each for each in status.classes if each.HasField("unreleased_seconds")]:
        flows = sum(each.live + each.shadowed for each in silent)
        yield (
            f"Releases may be missing: no flow of {some([repr(e.name) for e in silent])} "
            f"has been released in the {last(min(each.unreleased_seconds for each in silent))}, "
            f"with {flows:,} still counted. If they have ended, check that the gateway releases "
            f"each flow as it named it: until then, each holds its slots for a lease of "
            f"{duration(status.lease_seconds)}."
        )


def _targets(status: pb.GetStatusResponse) -> Iterator[str]:
    if not (over := [each for each in status.classes if each.over_target]):
        return
    misses = [
        f"{each.name!r} at {percent(each.last_hour.rejected / each.last_hour.requests)} "
        f"against {percent(each.max_blocking)}"
        for each in over
    ]
    verb, hour = "would be" if status.shadow else "is", last(status.traffic.last_hour_seconds)
    if status.traffic.last_hour_seconds > status.traffic.counted_seconds:
        hour += " of service"
    sentences = [f"Blocking in the {hour} {verb} over target: {some(misses)}."]
    by_cause: dict[str, list[str]] = {}
    for each in over:
        by_cause.setdefault(_main_cause(each.last_hour), []).append(repr(each.name))
    for cause, names in by_cause.items():
        met = _WHAT_FLOWS_MET[cause]
        if cause == "limit" and status.wait_bucket_seconds:
            met += ", or flows that were waiting ahead of them"
        sentences.append(f"Rejected flows of {some(names)} mostly {met}.")
    if _is_by_hand(status.learner):
        state = "frozen" if status.learner.frozen else "fixed"
        sentences.append(
            f"The limits are {state}, so nothing moves them to meet a target: change them, "
            "add slots, or let the learner set them."
        )
    yield " ".join(sentences)


def _main_cause(blocking: pb.Blocking) -> str:
    counted = [Cause(cause).name.lower() for cause in CROWDED]
    return max(counted, key=lambda cause: blocking.causes.get(cause, 0))


def _is_by_hand(learner: pb.LearnerStatus) -> bool:
    return learner.frozen or learner.name == "fixed"


def _comparison(status: pb.GetStatusResponse) -> Iterator[str]:
    scores, by_hand = status.comparison, _is_by_hand(status.learner)
    for behind, rival, score in (
        (scores.behind_baseline, "your baseline limits", scores.baseline),
        (scores.behind_no_control, "no control", scores.no_control),
    ):
        if behind:
            ours, theirs = scores.actual.reward, score.reward
            richer = f"earned {percent((theirs - ours) / abs(ours or theirs or 1))} more"
            yield (
                f"{'The limits in force are' if by_hand else 'The learner is'} behind {rival}, "
                f"which on {count(scores.arrivals, 'flow')} over {duration(scores.seconds)}, up to "
                f"{duration(ceil(scores.age_seconds))} ago, would have "
                f"{richer if theirs > ours else 'come nearer a blocking target'}."
            )


def example_commands(status: pb.GetStatusResponse) -> list[str]:
    """Commands that send the pool one flow, from the daemon's own machine."""
    target = status.daemon.listen
    for everywhere in ("0.0.0.0:", "[::]:"):
        if target.startswith(everywhere):
            target = target.replace(everywhere, "localhost:")
    options = ["--id", "1", "--target", target]
    if status.pool != status.pools[0]:
        options += [f"--pool={status.pool}"]
    if status.daemon.tls:
        options += ["--ca", "CA_FILE", "--cert", "CERT_FILE", "--key", "KEY_FILE"]
    return [shlex.join(["admctl", verb, *options]) for verb in ("admit", "release")]

"""What a status means, in sentences that the command and the page both show."""

import shlex
from collections.abc import Iterator
from math import ceil

from admctl.terminal import count, duration, percent
from admctl.v1 import admission_pb2 as pb

_MOST_NAMED = 4


def remarks(status: pb.GetStatusResponse) -> Iterator[str]:
    yield from _traffic(status)
    yield from _targets(status)
    yield from _comparison(status)
    if status.daemon.cluster and not status.daemon.standbys:
        yield "No standby is ready. If this daemon stops, gateways will fail open."


def _traffic(status: pb.GetStatusResponse) -> Iterator[str]:
    traffic = status.traffic
    if not traffic.HasField("idle_seconds"):
        yield (
            f"Waiting for traffic: no flow has asked for a slot in the "
            f"{duration(ceil(traffic.counted_seconds))} since this pool was opened. "
            f"Point a gateway at {status.daemon.listen}, or try:"
        )
    elif traffic.stopped:
        idle = duration(int(traffic.idle_seconds))
        yield f"Traffic has stopped: no flow has asked for a slot for {idle}."
    if status.shadow:
        yield (
            f"Shadow mode is on, so every flow is let through: {count(status.load, 'slot')} "
            f"really in use, where enforcing would have {status.occupancy:,}."
        )
    if traffic.adopted_last_minute:
        yield (
            f"{count(traffic.adopted_last_minute, 'flow')} had already passed when first counted, "
            "in the last minute. A gateway failed open, or has just connected."
        )
    if traffic.expired_last_minute:
        yield (
            f"{count(traffic.expired_last_minute, 'lease')} ran out in the last minute. A gateway "
            f"is not releasing its flows, or not renewing them within "
            f"{duration(status.lease_seconds)}."
        )


def _targets(status: pb.GetStatusResponse) -> Iterator[str]:
    misses = [
        f"{each.name!r} at {percent(each.last_hour.rejected / each.last_hour.requests)} "
        f"against {percent(each.max_blocking)}"
        for each in status.classes
        if each.over_target
    ]
    if len(misses) > _MOST_NAMED:
        misses[_MOST_NAMED - 1 :] = [f"and {len(misses) - _MOST_NAMED + 1} more"]
    if misses:
        verb = "would be" if status.shadow else "is"
        yield f"The last hour's blocking {verb} over target: {'; '.join(misses)}."


def _comparison(status: pb.GetStatusResponse) -> Iterator[str]:
    scores, learner = status.comparison, status.learner
    by_hand = learner.frozen or learner.name == "fixed"
    for behind, rival, score in (
        (scores.behind_baseline, "your baseline limits", scores.baseline),
        (scores.behind_no_control, "no control", scores.no_control),
    ):
        if behind:
            ours, theirs = scores.actual.reward, score.reward
            richer = f"earned {percent((theirs - ours) / abs(ours or theirs or 1))} more"
            yield (
                f"{'The limits in force are' if by_hand else 'The learner is'} behind {rival}, "
                f"which on the latest {count(scores.arrivals, 'flow')} would have "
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

"""An engine and its learner."""

from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
from msgspec.structs import replace

from admctl.config import PoolConfig
from admctl.core.jit import Array
from admctl.core.policy import Policy
from admctl.core.request import RESULT_DTYPE, widen
from admctl.engine.batch import BY_EVENTS
from admctl.engine.engine import Engine, private_buffer
from admctl.engine.log import Buffer
from admctl.engine.records import NEVER
from admctl.engine.retry_after import RetryAfter
from admctl.learning.evidence import Evidence
from admctl.learning.history import Moment
from admctl.learning.learners import Learner, first_step, learner_named
from admctl.learning.step import Step
from admctl.pool import lifting
from admctl.pool.capacity import Anchor, Capacity
from admctl.pool.limit_history import Change as Change
from admctl.pool.limit_history import Changes

_SOON = 8  # arrivals
_RELOADED = "The configuration changed."


class Pool:
    """On the events clock it runs the learner itself, between requests.

    On the wall clock its owner does: when `step_is_due`, it runs the learner on `moment()` and
    hands the result to `take`.
    """

    def __init__(
        self,
        config: PoolConfig,
        seed: int = 0,
        log_buffer: Callable[[int], Buffer] = private_buffer,
        learner: Learner | None = None,
    ) -> None:
        """`learner` replaces the one that the configuration names."""
        self.engine = Engine(config, seed, log_buffer)
        self.settings, self.capacity = config, Capacity()  # `config` is the two together
        self._frozen = False
        self._lifting = lifting.Lifting()
        self.steps_taken = 0
        self.changes = Changes()
        self.retry_after = RetryAfter(self.engine)
        self.dropped: Counter[str] = Counter()  # by gateways that did not ask, by class name
        self.anchors: dict[str, Anchor] = {}  # of limits that have moved with the capacity
        self.on_step: list[Callable[[Step], None]] = []
        self._stepped_at_arrivals = self._due_at_arrivals = 0
        self._seed = seed
        self.learner = learner
        self.step: Step  # the latest, whether or not its limits are lifted
        self.enforce(first_step(config))

    @property
    def config(self) -> PoolConfig:
        return self.engine.config

    @property
    def frozen(self) -> bool:
        return self._frozen

    @frozen.setter
    def frozen(self, frozen: bool) -> None:
        self._frozen = frozen
        if self.lifted:
            self._put_in_force(learnt=False)
        else:
            self._watch()

    @property
    def lifted(self) -> bool:
        """Whether the step's limits are set aside, as the pool is quiet."""
        return self._lifting.is_on

    @property
    def policy(self) -> Policy:
        """The policy in force."""
        return lifting.lifted(self.config, self.step) if self.lifted else self.step.policy

    @property
    def reason(self) -> str:
        """The explanation of the limits in force."""
        return lifting.LIFTED if self.lifted else self.step.reason

    def decide(
        self,
        packed: bytes | Array,
        now_us: int = BY_EVENTS,
        owner: str = "",
        sizes: bytes = b"",
        tenants: bytes = b"",
        waits: bytes = b"",
    ) -> Array:
        """One outcome for each event of a batch in the wire format, unless any is malformed."""
        requests = widen(packed, sizes, tenants, waits)
        self.engine.accept(requests, owner, now_us == BY_EVENTS)
        outcomes = self.answer(requests, now_us)["outcome"].copy()
        self.engine.forget_idle_owners()
        return outcomes

    def answer(self, requests: Array, now_us: int = BY_EVENTS) -> Array:
        """A result for each request. A malformed one changes nothing, and gets only its fault."""
        engine, results = self.engine, np.zeros(len(requests), RESULT_DTYPE)
        in_line, done = now_us == BY_EVENTS, 0
        while True:
            pause_at_arrivals = self.due_at_arrivals if in_line else NEVER
            done = engine.decide(requests, results, done, now_us, pause_at_arrivals)
            if engine.has_turned:
                self.follow_load()
            elif in_line and self.step_is_due:
                self.learn()
            if done == len(requests):
                break
        return results

    @property
    def due_at_arrivals(self) -> int:
        return NEVER if self.frozen or self.config.learner == "fixed" else self._due_at_arrivals

    @property
    def step_is_due(self) -> bool:
        return self.engine.arrivals >= self.due_at_arrivals

    def hasten(self) -> None:
        """Use the shorter interval between steps of a learner that has its own process."""
        if self.step.eager_arrivals:
            eager_at = self._stepped_at_arrivals + self.step.eager_arrivals
            self._due_at_arrivals = min(self._due_at_arrivals, eager_at)

    def moment(self) -> Moment:
        engine = self.engine
        return Moment(
            log_end=engine.log.end,
            now_us=engine.now_us,
            occupancy=engine.occupancy,
            class_ids=tuple(engine.class_ids),
            live=tuple(engine.state.classes["live"][engine.class_ids].tolist()),
            seed=self._seed,
            shadow_ends=engine.shadow_ends,
            slots=tuple(engine.state.classes["slots"][engine.class_ids].tolist()),
            tenants=engine.tenant_marks,
        )

    def learn(self) -> None:
        """Take one learning step, here and now."""
        learn = self.learner or learner_named(self.config.learner)
        history = Evidence(self.config, self.engine.log, self.moment())
        self.take(learn(self.config, history, self.step))

    def take(self, step: Step, arrivals_since: int = 0) -> None:
        """Put a learner's step in force. Arrivals that it has not seen count toward the next."""
        self.steps_taken += 1
        if step.policy.limits != self.step.policy.limits:
            self.anchors = {}
        self._wait(step, arrivals_since)
        if step is not self.step:
            self.step = step
            self._put_in_force(learnt=True)

    def enforce(self, step: Step) -> None:
        self._wait(step)
        self.step = step
        self._put_in_force(learnt=False)

    def _wait(self, step: Step, arrivals_since: int = 0) -> None:
        self._stepped_at_arrivals = self.engine.arrivals - arrivals_since
        self._due_at_arrivals = self._stepped_at_arrivals + max(step.wait_arrivals, 1)

    def follow_load(self) -> None:
        """Lift the learnt limits if the pool has turned quiet, or put them back if it is busy."""
        if not self.engine.turns():
            return
        if self.lifted:
            self._lifting.end(self.config, self.step, self.engine.now_us)
            self._put_in_force(learnt=True, reason=lifting.RESTORED)
        else:
            self._lifting.begin(self.engine.now_us, self.engine.offered_load)
            self._put_in_force(learnt=True, reason=lifting.LIFTED)

    def _put_in_force(self, learnt: bool, reason: str = "") -> None:
        self._watch()
        self.engine.enforce(self.policy)
        if not self.changes or self.changes[-1].limits != self.engine.limits:
            self.record_change(reason or self.step.reason, learnt)
        for listener in self.on_step:
            listener(self.step)

    def _watch(self) -> None:
        may_lift = not self._frozen and lifting.can_lift(self.config, self.step)
        self._lifting.is_on &= may_lift
        self.engine.watch(self._lifting.watch(self.config, self.step, may_lift))

    def record_change(self, reason: str, learnt: bool = False) -> None:
        self.changes.add(Change(self.engine.now_us, self.engine.limits, reason, learnt))

    def set_limits(self, limits: Mapping[str, int], reason: str) -> None:
        """Set some classes' limits by hand. A learner that is not frozen carries on from there."""
        wanted = list(self.step.policy.clamped(self.config))
        for name, limit in limits.items():
            wanted[self.config.position(name)] = limit
        self.config.check_limits(tuple(wanted))
        self.anchors = {name: each for name, each in self.anchors.items() if name not in limits}
        self.enforce(Step(Policy(tuple(wanted)), reason))

    def reconfigure(self, settings: PoolConfig) -> None:
        """Take new settings, keeping flows, counts, the log and what still applies of the step."""
        self._carry_on(settings, self.capacity.after_edit(self.settings, settings), self.step)

    def set_capacity(self, capacity: Capacity, reason: str) -> None:
        if capacity.slots(self.settings) == self.config.capacity:
            self.capacity = capacity
        else:
            self._carry_on(self.settings, capacity, self.step, reason)

    def resume(self, old: PoolConfig, capacity: Capacity, step: Step, lifted: bool) -> None:
        """Take up a stored step, that was taken under the `old` settings and that capacity."""
        if lifted:
            self._lifting.begin(self.engine.now_us, self.engine.offered_load)
        settings, self.settings, self.capacity = self.settings, old, capacity
        self._carry_on(settings, capacity.after_edit(old, settings), step)

    def _carry_on(
        self, settings: PoolConfig, capacity: Capacity, step: Step, reason: str = _RELOADED
    ) -> None:
        """Change to these, and put in force what still applies of a step taken before."""
        old, carried = self.capacity.applied_to(self.settings), _not_edited(self.settings, settings)
        self.engine.configure(capacity.applied_to(settings))
        self.settings, self.capacity = settings, capacity
        config = self.config
        if _same_problem(old, config):
            self.enforce(step)
            # Learn again soon: time has passed, and an older version may have stored the step.
            self._due_at_arrivals = min(self._due_at_arrivals, self.engine.arrivals + _SOON)
            return
        learnt = dict(zip(old.class_names, step.policy.clamped(old), strict=True))
        limits = dict(zip(config.class_names, config.starting_limits, strict=True))
        if config.learner == "fixed" and not self.frozen:
            carried = []
        self.anchors = {
            name: self.anchors.get(name) or Anchor(learnt[name], old.capacity) for name in carried
        }
        limits |= {name: anchor.at(config.capacity) for name, anchor in self.anchors.items()}
        policy = Policy(_fitted(limits, learnt, config))
        hold_seconds = step.hold_seconds if config.learner == old.learner else 0.0
        changes_made = self.changes.made
        self.enforce(Step(policy, reason, hold_seconds=hold_seconds))
        if config.capacity != old.capacity and self.changes.made == changes_made:
            self.record_change(reason)


def _same_problem(old: PoolConfig, new: PoolConfig) -> bool:
    def problem(config: PoolConfig) -> PoolConfig:
        classes = tuple(replace(each, baseline_limit=None) for each in config.classes)
        return replace(config, lease_seconds=1.0, shadow=False, classes=classes)

    return problem(old) == problem(new)


def _not_edited(old: PoolConfig, new: PoolConfig) -> list[str]:
    """The classes that survive a reload, but for those given a new `limit`."""
    configured = {each.name: each.limit for each in old.classes}
    return [
        each.name
        for each in new.classes
        if each.name in configured and each.limit in (None, configured[each.name])
    ]


def _fitted(limits: dict[str, int], learnt: dict[str, int], config: PoolConfig) -> tuple[int, ...]:
    """Under `keep_order`, a class moved up the list rises rather than drag the others down."""
    wanted = list(limits.values())
    if config.keep_order:
        for position in reversed(range(len(wanted) - 1)):
            later = zip(config.class_names[position + 1 :], wanted[position + 1 :], strict=True)
            if config.classes[position].limit is None:
                wanted[position] = max(
                    [wanted[position], *(limit for name, limit in later if name in learnt)]
                )
    return Policy(tuple(wanted)).clamped(config)

"""The model that suits a pool and its traffic."""

from numpy.typing import ArrayLike

from admctl.config import PoolConfig
from admctl.core.objective import Objective
from admctl.solver.models.base import Demand, PoolModel
from admctl.solver.models.exact_chain import WholeChain
from admctl.solver.models.one_slot import Model
from admctl.solver.models.sized import SizedModel

_MOST_OCCUPANCIES = 1 << 20  # for the birth-death model, which visits each


def model_of(
    pool: PoolConfig,
    arrival_rates: ArrayLike,
    mean_holds: ArrayLike,
    sizes: ArrayLike | None = None,
    objective: Objective | None = None,
    positions: ArrayLike | None = None,
    quick: bool = False,
) -> PoolModel:
    """The arrays are as for `Demand.of`. A `quick` model gives up some precision for time."""
    demand = Demand.of(pool, arrival_rates, mean_holds, sizes, positions)
    one_slot_each = positions is None and (demand.sizes == 1).all() and not pool.has_class_bounds
    model: PoolModel
    if one_slot_each and (pool.service_capacity <= _MOST_OCCUPANCIES):
        model = Model(pool, arrival_rates, mean_holds, objective, quick)
    else:
        model = SizedModel(pool, demand, objective, quick)
    if quick or pool.is_queue or not model.approximations:
        return model
    return WholeChain.if_small(pool, demand, objective) or model

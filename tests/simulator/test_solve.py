import pytest
from pytest import approx


@pytest.fixture
def scenario(tmp_path):
    """Each class is its erlangs, and then its settings as TOML."""

    def write(capacity, **classes):
        text = f'[[pool]]\nname = "trunk"\ncapacity = {capacity}\n'
        for name, (_, *settings) in classes.items():
            text += "\n".join(["[[pool.class]]", f'name = "{name}"', *settings, ""])
        for name, (erlangs, *_) in classes.items():
            text += f"[traffic.{name}]\narrival_rate = {erlangs}\nmean_hold = 1\n"
        (path := tmp_path / "scenario.toml").write_text(text)
        return path

    return write


def test_sizes_in_a_small_pool_are_solved_exactly(admsim_json, scenario):
    file = scenario(100, video=(8, "size = 8", "reward = 20"), voice=(50, "reward = 1"))
    solution = admsim_json("solve", file)
    assert (solution["limits"], solution["exact"]) == ({"video": 100, "voice": 76}, True)
    assert solution["reward_rate"] == approx(163.329, abs=1e-3)
    blocking = solution["share_all"]["blocking_by_class"]
    assert blocking == approx({"video": 0.378345, "voice": 0.051521}, abs=1e-6)


@pytest.mark.parametrize(
    ("setting", "cause"), [("size = 40", "unequal size"), ("min_slots = 900", "min_slots")]
)
def test_a_large_pool_is_said_to_be_approximated(admsim, scenario, setting, cause):
    file = scenario(5000, video=(100, setting, "reward = 90"), voice=(5000, "reward = 1"))
    status, out, err = admsim("solve", file)
    assert status == 0 and "An approximate stairway" in out and cause in err


@pytest.mark.parametrize(("capacity", "missed", "needed"), [(46, [], None), (40, ["rest"], 46)])
def test_targets_are_met_or_else_priced_in_slots(
    admsim, admsim_json, scenario, capacity, missed, needed
):
    file = scenario(
        capacity,
        emergency=(1, "max_blocking = 0.0001"),
        sales=(12, "max_blocking = 0.01"),
        rest=(25, "max_blocking = 0.1"),
    )
    solution = admsim_json("solve", file)
    assert (solution["targets_missed"], solution["slots_needed"]) == (missed, needed)
    assert solution["blocking"]["emergency"] <= 0.0001 and solution["blocking"]["sales"] <= 0.01
    assert ("About 46 slots" if missed else "meets every target") in admsim("solve", file)[1]

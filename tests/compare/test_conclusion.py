import pytest

from admctl.config import ClassConfig, PoolConfig
from admsim.compare.conclusion import conclusion
from admsim.compare.contest import Contest, Run, Standings
from admsim.gateway.result import ClassResult

POOL = PoolConfig("uplink", 4, (ClassConfig("voice", reward=1),))


def concluded(iga, fixed, shared=(50, 50)):
    """From each policy's rewards by seed."""
    rewards = {"iga": iga, "fixed": fixed, "share-all": shared, "best-stairway": (200, 200)}
    classes = {"voice": ClassResult(10, 5, 0, 0)}
    runs = {
        name: [Run(each, classes, {}, None, None) for each in rewards[name]] for name in rewards
    }
    contest = Contest(POOL, None, (), (0, 1), list(rewards), is_recorded=False)
    return conclusion(Standings(contest, runs), None)


@pytest.mark.parametrize(
    ("iga", "winner", "against_fixed"),
    [
        ((120, 121), "The winner is iga, ahead of your fixed limits by more", "20.5% more"),
        ((99.5, 99.5), "The winner is your fixed limits, ahead of iga.", "0.5% less"),
        ((97, 101), "It is too close to call: your fixed limits led iga", "1% less"),
        ((100, 100), "It is a tie", "the same as"),
    ],
)
def test_the_winner_is_named_and_a_narrow_loss_is_not_hidden(iga, winner, against_fixed):
    first, second, *_ = concluded(iga, fixed=(100, 100))
    assert first.startswith(winner)
    assert second.startswith(f"iga earned {against_fixed}")
    assert "your fixed limits" in second
    assert ("within its margin" in second) == ("too close" in winner)


def test_a_lead_over_a_loss_is_given_in_reward():
    sentences = concluded((10, 10), fixed=(5, 5), shared=(-20, -20))
    assert "iga earned 30.00 more than no control (share-all)." in sentences

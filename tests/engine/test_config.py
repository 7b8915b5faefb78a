from contextlib import suppress
from random import Random

import pytest

from admctl import config
from admctl.core.errors import ConfigError
from admctl.pool.pool import Pool

CLEAN = """\
[[pool]]
name = "uplink"
capacity = 10

[[pool.class]]
name = "voice"
reward = 20
dscp = ["EF", 44]

[[pool.class]]
name = "bulk"
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "admctl.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return config.load(path)

    return load


def test_the_built_in_settings_put_unmatched_flows_in_best_effort():
    pool = config.load().pool()
    assert pool.class_names[pool.default_position] == "best-effort"


@pytest.mark.parametrize("saved", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.rstrip()])
def test_a_file_saved_another_way_means_the_same(load, saved):
    assert load(saved) == load(CLEAN)


def test_a_reserve_binds_only_later_classes(load):
    pool = load(CLEAN.replace("reward = 20", "reserve = 3")).pool()
    assert pool.starting_limits == pool.bounds.highest == (10, 7)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = "bulk"', 'name = "bulk"\nshadow = true', "move it right under the 'pool' heading"),
        ("capacity = 10", "capacity = 10\ninsecure = true", "move it above the first heading"),
        ("[[pool]]", "[tls]\ncertt = 'a'\n[[pool]]", "tls: unknown key 'certt'; the nearest"),
        ("capacity", "capasity", "unknown key 'capasity'; the nearest valid one is 'capacity'"),
        ("reward", "rewards", "pool 'uplink', class 'voice': unknown key 'rewards'.*'reward'"),
        ("reward", "cost", r"unknown key 'cost'\.$"),
        ("reward", "headers", r"unknown key 'headers'\.$"),
        ("capacity = 10", "capacity = 10\nlease = 5", "nearest valid one is 'lease_seconds'"),
        ("capacity = 10", 'capacity = 10\ndefault_class = "x"', "choose from 'voice', 'bulk'"),
        ("[[pool]]", '"x - at `$.y`" = 1\n[[pool]]', "unknown key 'x - at"),
        ("capacity = 10", "", "missing the key `capacity`"),
        ("capacity = 10", "capacity = 0", "capacity: .*>= 1"),
        ("capacity = 10", "capacity = 1_000_000_001", "capacity: .*<= 1000000000"),
        ("capacity = 10", "capacity = 10\nsource_prefixes = [64, 24]", "source_prefixes.*<= 32"),
        ("capacity = 10", "capacity = 10\nsource_prefixes = [24]", "source_prefixes.*length 2"),
        ("10\n\n[[pool.class]]", '10\nlearner = "sage"\n[[pool.class]]\nsize = 2', "handle sizes"),
        ("10\n\n[[pool.class]]", "10\nservers = 1\n[[pool.class]]\nsize = 2", "queue.* no sizes"),
        (
            "capacity = 10",
            'capacity = 10\nlearner = "sage"\n[traffic.bulk]\nsizes = [[2, 1]]',
            r"cannot handle sizes, which \[traffic.bulk\] has",
        ),
        ("capacity = 10", 'capacity = 20_000_000\nlearner = "sage"', "cannot handle a capacity"),
        ("reward = 20", "size = 0", "size: .*>= 1"),
        ("reward = 20", "min_slots = 11", "min_slots add up to 11, over capacity 10"),
        ("reward = 20", "min_slots = 5\nmax_slots = 4", r"'voice': min_slots \(5\) is over"),
        (
            '\n\n[[pool.class]]\nname = "bulk',
            '\nreserve = 3\n[[pool.class]]\nmin_slots = 8\nname = "bulk',
            "leave them only 7",
        ),
        ("reward = 20", "max_blocking = 1", "max_blocking: .*< 1"),
        ("reward = 20", "baseline_limit = 11", "baseline_limit 11 .* over capacity"),
        ("capacity = 10", 'capacity = "10"', "capacity: expected a whole number, got text"),
        ("capacity = 10", "capacity = 1e1", "expected a whole number, got a decimal"),
        ("capacity = 10", "capacity =\xa010", r"The line reads 'capacity =\\xa010'"),
        ('"uplink"', '""', "pool number 1, name: expected text of length >= 1"),
        pytest.param(
            '"uplink"', "0x" + "f" * 5000, "pool number 1, name: expected text", id="huge"
        ),
        ("[[pool]]", 'tls = {cert="\\u0000", key="b", client_ca="c"}\n[[pool]]', "tls, cert: "),
        ("capacity = 10", "capacity = ", "not valid TOML.*line 3"),
        ("capacity = 10", 'capacity = 10\nlearner = "igaa"', "nearest is 'iga'"),
        ("capacity = 10", 'capacity = 10\ndefault_class = "Bulk"', "nearest is 'bulk'"),
        ("[[pool]]", "[pool]", r"pool: expected a list, got a table; write \[\[pool\]\]"),
        ("reward = 20", "reward = nan", "reward"),
        ("reward = 20", "limit = 11", "outside 0 to 10"),
        ("reward = 20", "reserve = 11", "reserves add up to 11"),
        ("reward = 20", "min_limit = 5\nmax_limit = 4", "'voice' has no possible limit"),
        ("reward = 20", 'dst_ports = ["9-1"]', "'9-1' is not a port"),
        ("reward = 20", 'sources = ["10.0.0/8"]', "not an address or a network"),
        ("reward = 20", 'protocols = ["tpc"]', "not a protocol"),
        ('["EF", 44]', "[184]", "'184' is not a DSCP"),
        ('["EF", 44]', '"EF"', r"dscp: expected a list, got text; put it in \[ \]"),
        ('"bulk"', '"voice"', "2 classes are named 'voice'"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_place(load, old, new, message):
    with pytest.raises(ConfigError, match=f"admctl.toml.*{message}"):
        load(CLEAN.replace(old, new))


def test_files_that_cannot_be_read_say_why(load, tmp_path):
    with pytest.raises(ConfigError, match="No such file"):
        config.load(tmp_path / "absent.toml")
    with pytest.raises(ConfigError, match="save it as UTF-8"):
        load(CLEAN.encode("utf-16"))
    with pytest.raises(ConfigError, match="over the limit of 4 MiB"):
        load(b"#" * (5 << 20))
    with pytest.raises(ConfigError, match="not valid TOML"):
        load("a = " + "[" * 100_000)


def test_any_value_for_any_key_gives_an_error_or_a_working_pool(load):
    random = Random(0)
    values = ["0", "1", "-1", "9" * 400, "1e400", "inf", "0.5", "true", '""', '"EF"', "1979-05-27"]
    values += ["[]", "[1]", "[[1]]", '["²"]', '["::/0"]', '["\\u0000"]', "{}", "[{}]", "[1.5]"]
    keys = {
        "[[pool]]": ("listen", "http", "traffic", "pool"),
        "capacity = 10": config.PoolConfig.__struct_encode_fields__,
        'name = "bulk"': config.ClassConfig.__struct_encode_fields__,
    }
    accepted = 0
    for _ in range(600):
        line = random.choice(list(keys))
        added = f"{random.choice(keys[line])} = {random.choice(values)}"
        with suppress(ConfigError):
            pool = Pool(load(CLEAN.replace(line, f"{added}\n{line}")).pool())
            assert all(0 <= limit <= 10 for limit in pool.engine.limits.values())
            accepted += 1
    assert 0 < accepted < 600

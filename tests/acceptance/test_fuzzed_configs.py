"""However a config is mangled, an audit returns a result or raises one of our own errors."""

import copy
import json
import math

import pytest

import fairpipe
from fairpipe.base.errors import FairpipeError
from fairpipe.statel.printer import to_text
from tests.support.random_audits.audit import RandomAudit
from tests.support.trees import Trees

ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 0.5, 10**30, 10**400, 1e308, math.inf, math.nan),
    *("", " ", "*", "^g$", "\0", "\ud800", "self", "previous", "soft", "g", "x", "y", "flag"),
    *([], [[]], [None], ["g", "g"], [1, "a"], {}, {"": ""}, {1: 2}, {"g": []}),
]
PRESETS = [
    {"name": "odds", "parity": "equalized_odds", "by": ["g", "h"], "max_gap": 0.1},
    {"name": "rate", "parity": "positive_rate", "by": "g", "min_ratio": 0.8, "reference": "a"},
    {"name": "text", "formula": "possible near: after both: accuracy > 0", "severity": "warn"},
]


def places(value):
    """Each container within `value`, with each of its keys."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def mangled(config, rng):
    config = copy.deepcopy(config)
    (container, key), (other, other_key) = rng.choices(list(places(config)), k=2)
    action = rng.random()
    if action < 0.1:
        del container[key]
    elif action < 0.2 and isinstance(container, dict):
        container[rng.choice([f"{key}s", "", 1, None, str(other_key)])] = container.pop(key)
    else:
        container[key] = copy.deepcopy(other[other_key] if action < 0.4 else rng.choice(ODD_VALUES))
    return config


def is_refused(config, data):
    try:
        json.loads(fairpipe.check(config, data).to_json(), parse_constant=pytest.fail)
    except FairpipeError:
        return True
    except Exception as error:
        error.add_note(f"config: {config!r}")
        raise
    return False


def mangled_configs(seed, count):
    audit = RandomAudit(6 * seed)
    audit.config["relations"] = {"near": {"worlds": ["strict"], "repeats": 1}}
    config = audit.config | {"checks": PRESETS, "positive": 1, "fail_on": ["fail"], "seed": 1}
    return [mangled(config, audit.rng) for _ in range(count)], audit.frame()


class Careless(Trees):
    """Grammatical formulas over real names, with no regard for types or tasks."""

    def name(self):
        return self.rng.choice(["g", "x", "z", "flag", "y", "a"])


def careless_configs(seed, count):
    audit = RandomAudit(seed)
    trees = Careless(audit.rng)
    worlds = dict.fromkeys(("g", "x", "z", "flag", "y"), audit.config["transforms"]["rival"])
    config = audit.config | {"transforms": audit.config["transforms"] | worlds}
    checks = [{"name": "c", "formula": f"{to_text(trees.term())} > 0"} for _ in range(count)]
    return [config | {"checks": [check]} for check in checks], audit.frame()


@pytest.mark.parametrize("make", [mangled_configs, careless_configs])
def test_only_our_own_errors_come_out(make):
    configs, data = make(seed=0, count=50)
    assert {is_refused(config, data) for config in configs} == {True, False}

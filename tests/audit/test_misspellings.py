import pytest

import fairpipe
from tests.support.audits import audit, settings

WORDS = {"y": ["approve", "deny"] * 2, "p": ["approve", "approve", "deny", "deny"], "g": [*"aabb"]}


@pytest.mark.parametrize("row", ['actual("aprove")', 'not predicted("aprove")'])
def test_a_filter_on_a_class_that_does_not_exist_is_refused(row):
    with pytest.raises(fairpipe.InputError, match=r"prepare: 'aprove' .* nearest is 'approve'"):
        audit(WORDS, "count(true) > 0", positive="approve", prepare=[{"filter": row}])


def test_a_filter_may_name_the_class_that_it_removes():
    prepare = [{"filter": 'not actual("deny")'}]
    result = audit(WORDS, "count(true) == 2", positive="approve", prepare=prepare)
    assert (result.passed, result.warnings) == (True, [])


def test_a_multiclass_filter_on_a_class_that_does_not_exist_gets_a_warning():
    prepare = [{"filter": 'not actual("denny")'}]
    result = audit(WORDS, "count(true) == 4", task="multiclass", prepare=prepare)
    assert "the nearest is 'deny'" in str(result.warnings)


@pytest.mark.parametrize(("key", "is_misspelt"), [("aprove", True), ("pending", False)])
def test_a_recoded_value_gets_a_warning_if_an_unlisted_one_is_near(key, is_misspelt):
    steps = [{"recode": {"column": name, "values": {key: 1}, "otherwise": 0}} for name in "yp"]
    result = audit(WORDS, "true", prepare=steps)
    assert ("the nearest is 'approve'" in str(result.warnings)) == is_misspelt


@pytest.mark.parametrize("option", ["source", "output"])
def test_an_empty_path_does_not_mean_the_working_directory(option):
    with pytest.raises(fairpipe.ConfigError, match="empty text"):
        fairpipe.check(settings("true"), **{option: ""})


def test_a_missing_decision_that_a_step_made_is_named_by_its_role():
    table, columns = {"s": [0.1, None, 0.9]}, {"score": "s"}
    with pytest.raises(fairpipe.InputError, match="the decision is missing in 1 row"):
        audit(table, "true", columns=columns, threshold=0.5, prepare=[{"threshold": {"top": 1}}])

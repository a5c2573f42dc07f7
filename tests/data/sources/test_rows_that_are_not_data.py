import pytest

import fairpipe
from fairpipe import InputError
from tests.support.audits import settings
from tests.support.sources import LATE

COUNTS = {"columns": {}, "prepare": ["count_table"]}
TWO = "g,applicants,selected\nNone,100,60\nPartial,100,58\n"


def audit(source, **keys):
    config = settings("count(true) >= 0", source=source, columns={"prediction": "p"})
    return fairpipe.check(config | keys)


@pytest.mark.parametrize(
    ("last", "people", "warning"),
    [("Total,200,118", 200, "holds totals"), ("Total,50,5", 250, "is no sum")],
)
def test_a_total_is_dropped_only_if_it_is_the_sum(save, last, people, warning):
    result = audit(save(TWO + last), **COUNTS)
    assert result.verdicts[0].value == people
    assert warning in " ".join(result.warnings)


def test_a_total_that_adds_up_only_in_part_needs_a_choice(save):
    path = save(TWO + "Total,200,7")
    with pytest.raises(InputError, match=r"line 4 .*`footer: 1`.*`footer: 0`"):
        audit(path, **COUNTS)
    assert audit({"path": path, "footer": 1}, **COUNTS).verdicts[0].value == 200


def test_the_last_person_of_a_group_called_total_is_read(save):
    assert audit(save("g,p\nTotal,0\nNone,1\nTotal,1\n")).rows == 3


@pytest.mark.parametrize(
    "rows",
    [
        "A,F,100,20\nB,F,100,80\nTotal,F,200,100\nA,M,90,50\nB,M,90,50\nTotal,M,180,100",
        "A,F,100,20\nB,F,100,80\nA,M,90,50\nB,M,90,50\nAll,F,200,100\nAll,M,180,100",
        "A,F,100,20\nA,M,90,50\nA Total,,190,70\nB,F,100,80\nB,M,90,50",
        "A,F,100,20\nA,M,90,50\nSubtotal,,190,70\nB,F,9,8\nSubtotal,,9,8\nTotal,,199,78",
    ],
)
def test_subtotals_are_refused(save, rows):
    with pytest.raises(InputError, match=r"'race' marks rows of totals.*`filter`"):
        audit(save(f"race,sex,applicants,selected\n{rows}\n"), **COUNTS)


@pytest.mark.parametrize("rows", [2, LATE])
def test_a_header_that_cat_repeated_is_no_row(save, rows):
    path = save(("y,p\n" + "a,a\nb,b\n" * rows) * 2)
    result = audit(path, task="multiclass", columns={"label": "y", "prediction": "p"})
    assert result.rows == 4 * rows


@pytest.mark.parametrize("name", ["b.csv", "b.parquet", "part-00001"])
def test_a_part_of_no_bytes_is_refused(save, tmp_path, name):
    save("g,p\nF,1\n", "a.csv"), save("", name)
    with pytest.raises(InputError, match=f"{name} is empty.*delete it"):
        audit(tmp_path)


@pytest.mark.parametrize(
    ("name", "rows"), [("a.csv.bak", 1), ("a.csv~", 1), ("a (1).csv", 2), ("a - Copy.csv", 2)]
)
def test_a_backup_is_skipped_and_a_likely_copy_is_pointed_out(save, tmp_path, name, rows):
    save("g,p\nF,1\n", "a.csv"), save("g,p\nF,1\n", name)
    result = audit(tmp_path)
    assert result.rows == rows
    assert name in " ".join(result.warnings)


def test_one_region_is_not_split_by_the_encodings_of_its_files(save, tmp_path):
    save("g,p\nŚląsk,1\n", "new.csv"), save("g,p\nŚląsk,0\n".encode("cp1250"), "old.csv")
    for encoding, culprit in ((None, "old"), ("cp1250", "new")):
        with pytest.raises(InputError, match=f"{culprit}.csv.*`encoding`"):
            audit({"path": tmp_path, "encoding": encoding}, groups=["g"])

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from replay_compare import formats
from servotwin_core.errors import InputError
from support import builtin

CLEAN = "time,a.target,a.position\n0.0,0.5,-0.25\n0.02,0.75,0.125\n0.04,1.0,0.5\n"
HEADER = "time,a.target,a.position\n"


@pytest.fixture
def load(tmp_path):
    def load(text, robot=None):
        path = tmp_path / "log.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return formats.load(path, robot)

    return load


def decimal_commas(text, separator):
    return text.replace(",", separator).replace("0.", "0,").replace("1.", "1,")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace("time", "Time (s)")
        .replace("target", "TARGET")
        .replace("a.position", "A.Position [rad]"),
        decimal_commas(CLEAN, ";"),
        decimal_commas(CLEAN, "\t"),
        "sep=;\n" + decimal_commas(CLEAN, ";"),
        'Run 3, "time" and a.target\n\n' + CLEAN,
        "# " + CLEAN,
        CLEAN + HEADER,
        HEADER + '"0","0,5","-0,25"\n"0,02","0,75","0,125"\n"0,04","1","0,5"\n',
        HEADER + "".join(reversed(CLEAN.splitlines(keepends=True)[1:])),
        "a.position,time,a.target\n-0.25,0,0.5\n0.125,2E-2,0.75\n0.5,0.04,1\n",
    ],
)
def test_a_resaved_file_reads_as_the_clean_one(load, text):
    log = load(text)
    assert (log.joints, log.warnings, log.origin, log.velocities) == (("a",), (), None, None)
    assert log.positions.time.tolist() == log.targets.time.tolist() == [0, 0.02, 0.04]
    assert log.targets.values.tolist() == [[0.5], [0.75], [1]]
    assert log.positions.values.tolist() == [[-0.25], [0.125], [0.5]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "the file is empty"),
        ("t,x\n0,1\n", "no header row.*'t,x'"),
        (HEADER, "holds no targets"),
        ("time,a.target,a.postion\n0,1,1\n", "holds no positions; ignored the columns a.postion"),
        ("time,a.target,a.position,A.Target\n0,1,1,1\n", "two columns 'A.Target'"),
        (CLEAN.replace("time", "time (ms)"), "units must be s"),
        (CLEAN.replace("0.75", "high"), "line 3: a.target: 'high' is not a number"),
        (CLEAN.replace("0.75", "75"), "targets of a reach 75 at time 0.020.*degrees"),
        (CLEAN.replace("0.125", "2048"), "positions of a reach 2048.*ticks"),
        (HEADER + "0,0,0\n20,0,0\n40,0,0\n", "20 apart.*milliseconds"),
        (HEADER + "0,0,0\n1,0,0\n2,0,0\n", "1 apart.*row count"),
        (HEADER + "0,0,0\n2e-7,0,0\n4e-7,0,0\n", "days"),
        (HEADER + "0,02,0,5,0,25\n", "line 2: 6 cells.*semicolons"),
        (HEADER + "0,0,0\n0.02,1\n0.04,1,1\n", "line 3: 2 cells"),
        ("time;a.target;a.position\n0;0,5;1.234\n", "one decimal mark"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + CLEAN + CLEAN, "runs backwards.*several runs"),
        (HEADER + "".join(f"{i // 10 / 2},0,{i / 100}\n" for i in range(50)), "times rounded"),
        (HEADER + "0,0,\n0.1,0,\n50,,0\n50.1,,0\n", "one clock"),
        ("time," + ",".join(f"j{i}.target" for i in range(254)), "limit of 253 joints"),
        (HEADER + "0" * 10**6, "limit of 1000000 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_unusable_file_is_refused_with_its_name_and_the_cause(load, text, cause):
    with pytest.raises(InputError, match=f"log.csv.*{cause}"):
        load(text)


def test_an_empty_cell_is_a_missing_sample(load):
    log = load(HEADER + "0,1,0.1\n0.1,,0.2\n0.2,2,\n0.3,3,0.4\n")
    assert log.targets.time.tolist() == [0, 0.2, 0.3]
    assert_array_equal(log.positions.values[:, 0], [0.1, 0.2, np.nan, 0.4])


def test_targets_and_positions_may_each_have_their_own_rows(load):
    log = load(HEADER + "0,1,\n0.01,,0.1\n0.02,2,\n0.03,,0.2\n")
    assert (log.targets.time.tolist(), log.positions.time.tolist()) == ([0, 0.02], [0.01, 0.03])


def test_rows_of_one_time_are_merged(load):
    log = load("time,a.target,a.position,b.target,b.position\n0,1,2,,\n0,,,3,4\n0.1,5,6,,\n")
    assert_array_equal(log.positions.values, [[2, 4], [6, np.nan]])
    assert log.warnings == ()


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        ("900,0,3", "dropped 1 positions where time runs backwards"),
        ("-900,0,3", "dropped 1 positions where time runs backwards"),
        ("0.04,0,3", "dropped 1 positions that a later one with the same time replaces"),
        (",0,3", "dropped 1 positions that have no time"),
    ],
)
def test_a_false_timestamp_costs_one_sample_and_is_reported(load, row, warning):
    log = load(HEADER + f"0,0,0\n0.02,0,0\n{row}\n0.04,0,0\n0.06,0,0\n0.08,0,0\n")
    assert log.positions.time.tolist() == [0, 0.02, 0.04, 0.06, 0.08]
    assert not log.positions.values.any()
    assert warning in " ".join(log.warnings)


def test_an_infinite_value_is_missing_and_reported(load):
    log = load(CLEAN.replace("0.125", "inf"))
    assert_array_equal(log.positions.values[:, 0], [-0.25, np.nan, 0.5])
    assert "1 infinite positions" in log.warnings[0]


def test_a_last_line_cut_short_is_dropped_and_reported(load):
    log = load(CLEAN + "0.06,1.")
    assert len(log.targets) == 3
    assert "line 5" in log.warnings[0]


def test_aliases_become_the_robots_names(load):
    log = load("time,ELBOW.target,ELBOW.position,tail.target,tail.position\n0,0,0,0,0\n", builtin("so101"))
    assert log.joints == ("elbow_flex", "tail")


def test_two_names_for_one_joint_are_refused(load):
    with pytest.raises(InputError, match="Elbow and elbow_flex are both elbow_flex"):
        load("time,Elbow.target,elbow_flex.position\n0,0,0\n", builtin("so101"))


def test_a_name_that_a_spreadsheet_would_run_is_saved_as_text(load, tmp_path):
    formats.save(load(CLEAN.replace("a.", "=1+1.")), tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        assert next(csv.reader(file)) == ["time", "'=1+1.target", "'=1+1.position"]
    assert formats.load(tmp_path / "out.csv").joints == ("=1+1",)


@given(st.text('0123456789.,;-e"\n\t a', max_size=60))
def test_any_text_gives_a_well_formed_log_or_a_message(tmp_path_factory, tail):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(CLEAN + tail)
    try:
        log = formats.load(path)
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert (np.diff(log.positions.time) > 0).all()


def test_a_stray_time_is_dropped_and_a_gap_is_named(tmp_path):
    times = [0, *(1.7e9 + 0.02 * k for k in range(400) if not 100 < k < 300)]
    (tmp_path / "log.csv").write_text("time,a.target,a.position\n" + "".join(f"{t},0,0\n" for t in times))
    log = formats.load(tmp_path / "log.csv")
    assert log.positions.time[0] == 1.7e9
    assert any("dropped 1 positions at time 0" in warning for warning in log.warnings)
    assert any("no samples for 4 s" in warning for warning in log.warnings)

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlbench
from rlbench.envs import grid
from rlbench.envs.maze import file as maze_file

ROWS = ["#######", "#S..#$#", "#.#...#", "#H#.#.G", "#######"]
CLEAN = "\n".join(ROWS) + "\n"
EXPECTED = np.array([["#.SGH$".index(cell) for cell in row] for row in ROWS])


def read(text, **options):
    Path("maze.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return maze_file.read(Path("maze.txt"), **options)


def separated(separator, rows=ROWS):
    return "\n".join(separator.join(row) for row in rows)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.lower(),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n \n", 1).replace(".", " "),
        f"```text\n{CLEAN}```\n",
        CLEAN.strip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace(".", " "),
        CLEAN.translate(str.maketrans("#.SGH", "@FAB*")),
        "".join(f"    {row}\n" for row in ROWS),
        f"\ufeff{CLEAN}",
        f"\n  \n{CLEAN}\n\n",
        *(
            f"{title}\n{CLEAN}"
            for title in [
                "My maze",
                "# Level 1",
                "Maze, easy",
                "5 7",
                "7x5\n",
                "5,7",
                "Maze\n\n5 7",
                "Labirintas ąč",
            ]
        ),
        *(separated(s) for s in [",", ";", "\t", ", ", " "]),
        separated(",").replace(".", ""),
        separated(",").replace("S", '"S"'),
        f"My maze,,,,,,\n,,,,,,\n{separated(',')}\n,,,,,,\n",
        f"5,7\n{separated(',')}",
        f"sep=;\n{separated(';')}",
        f"0,1,2,3,4,5,6\n{separated(',')}",
        "".join(f"\t{row}\n" for row in ROWS),
        "".join(f"\t{row}\n" for row in ROWS).replace(".", " "),
        separated(",").replace(".", "").replace("\n", ",\n") + ",",
        separated(",").replace(".", "").replace("\n", "\n,,,,,,\n", 1),
        *(
            f"{body}\n{legend}\n"
            for body in (CLEAN, CLEAN.strip(), separated(";"))
            for legend in [
                "S = start, G = goal, # = wall",
                "Legend:\n# wall\n. floor\nS start\nG goal\nH hole",
                "G: goal",
                "LEGEND",
            ]
        ),
    ],
)
def test_a_file_as_people_save_it_is_the_same_maze(text):
    np.testing.assert_array_equal(read(text), EXPECTED)


def test_spaces_lost_from_the_end_of_a_row_are_still_floor():
    whole = "S   \n### \nG   \n"
    np.testing.assert_array_equal(read("S   \n### \nG   "), read(whole))
    np.testing.assert_array_equal(read("S  #\n#\nG  #\n"), read("S  #\n#   \nG  #\n"))


def test_an_empty_line_adds_no_floor_to_an_open_maze():
    np.testing.assert_array_equal(read("S,#,\n\n,#,G\n,,$"), read("S#.\n.#G\n..$"))


@pytest.mark.parametrize("delimiter", [" ", ","])
def test_numpys_default_output_is_read(delimiter):
    walls = np.array([[0, 1, 0], [0, 1, 0], [0, 0, 0]])
    np.savetxt("maze.txt", walls, delimiter=delimiter)
    plan = maze_file.read(Path("maze.txt"), {"wall": "1"}, (0, 0), (0, 2))
    np.testing.assert_array_equal(plan == grid.WALL, walls)


@pytest.mark.parametrize("typed", ["⬛", "⬛\ufe0f"])
def test_an_emoji_is_one_cell(typed):
    text = CLEAN.replace("#", "⬛\ufe0f").replace(".", "⬜\ufe0f")
    np.testing.assert_array_equal(read(text, symbols={"wall": typed, "floor": "⬜"}), EXPECTED)


@pytest.mark.parametrize("text", ["#\n" * 2**21, "#" * 2**22], ids=["lines", "one line"])
def test_a_huge_file_is_refused_before_it_is_split_into_cells(text):
    tracemalloc.start()
    with pytest.raises(rlbench.UserError, match="too large"):
        read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * len(text)


def test_moving_ai_maps_have_their_own_symbols():
    text = "type octile\r\nheight 2\r\nwidth 4\r\nmap\r\n.GS.\r\n@TWO\r\n"
    assert read(text, start=(0, 0), goal=(0, 3)).tolist() == [
        [grid.START, grid.FLOOR, grid.FLOOR, grid.GOAL],
        [grid.WALL] * 4,
    ]


@pytest.mark.parametrize("symbols", [{"wall": "1"}, {"floor": "0"}, {"wall": "1", "floor": "0"}])
@pytest.mark.parametrize(
    "text", ["110\nS0F\n", "1,1,0\nS,0,F\n", "2 3\n1 1 0\nS 0 F\n", "1.0;1.0;0.0\nS;0.0;F"]
)
def test_one_option_settles_a_grid_of_digits(text, symbols):
    assert read(text, symbols=symbols | {"goal": "F"}).tolist() == [[0, 0, 1], [2, 1, 3]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("S01\n00G", {}, r"'0' at row 0, column 1 is ambiguous.*env.symbols.wall=1"),
        (CLEAN.replace("$", "?"), {}, r"unknown symbol '\?' at row 1, column 5"),
        ("##xy###\n" + CLEAN, {}, "unknown symbol 'x' at row 0, column 2"),
        ("###x###\n" + CLEAN, {}, "unknown symbol 'x' at row 0, column 3"),
        ("S.xy.\n.##..\n....G", {}, "unknown symbol 'x' at row 0, column 2"),
        ("SFXY\nFHFH\nFFFG", {"start": (1, 0)}, "unknown symbol 'X' at row 0, column 2"),
        ("WXYZ\nSFFH\nFFFG", {}, "unknown symbol 'W' at row 0, column 0"),
        (".,x,y,z\nS,.,.,G", {}, "unknown symbol 'x' at row 0, column 1"),
        ("S...G\n.##..\n..xy.", {}, "unknown symbol 'x' at row 2, column 2"),
        ("#,inf,.,#\nS,.,.,G", {}, "unknown symbol 'inf' at row 0, column 1"),
        ("S,,#,\n#,,,\nG,,#,", {}, "last column is blank"),
        (",S,,#\n,,#,\n,,,G", {}, "first column is blank"),
        ("S,#,G\n,,\n,#,\n,,H", {}, "row 1 is blank"),
        ("S # G\n\n  #  \n#   .", {}, "row 1 is blank"),
        ("xxxxxxx\nxS.oo.G\n", {}, "unknown symbol 'x' at row 0, column 0"),
        ("XXOOXX\nXSOOGX\nXXXXXX", {}, "unknown symbol 'X' at row 0, column 0"),
        (CLEAN.replace("S", "."), {}, "no start.*env.start"),
        (CLEAN.replace("G", "."), {}, "no goal.*env.goal"),
        (CLEAN.replace("$", "S"), {}, "row 1, column 1 and row 1, column 5"),
        ("S#G", {}, "goal at row 0, column 2 is unreachable from the start at row 0, column 0"),
        ("SHG", {}, "unreachable"),
        ("+---+---+\n|S     G|\n+---+---+", {}, "row 0, column 0 is part of a thin-wall"),
        ("o---o\n|   |\no---o", {}, "thin-wall"),
        (CLEAN, {"start": (0, 0)}, "row 0, column 0, is a wall"),
        (CLEAN, {"goal": (5, 0)}, "outside 5 rows"),
        (CLEAN, {"symbols": {"wall": "x", "goal": "x"}}, "both wall and goal"),
        (CLEAN.encode("utf-16"), {}, "UTF-8"),
        ("\n\n", {}, "no grid"),
        ("S" + "." * 3000 + "G", {}, "at most 2048"),
    ],
)
def test_a_bad_maze_gets_its_cause_and_place(text, options, message):
    with pytest.raises(rlbench.UserError, match=message):
        read(text, **options)


@settings(max_examples=400)
@given(
    st.text('#. SG01,;\t\n\r"x$H\x00é', max_size=40),
    st.sampled_from([{}, {"wall": "1"}, {"floor": ""}]),
)
def test_any_text_is_a_solvable_maze_or_a_clear_error(text, symbols):
    try:
        plan = maze_file.mark(maze_file.parse(text, symbols), None, None)
    except rlbench.UserError as error:
        assert "\n" not in str(error)
    else:
        assert grid.goal_is_reachable(plan) and (plan == grid.START).sum() == 1


@given(
    st.integers(5, 15),
    st.integers(0, 99),
    st.sampled_from(["", ",", ";", "\t"]),
    st.sampled_from(". "),
    st.sampled_from(["", "Title\n", "\n", "{0} {0}\n"]),
)
def test_a_written_maze_reads_back(size, seed, separator, floor, heading):
    plan = grid.generate(size, seed, 0.3)
    text = heading.format(size) + separated(
        separator, [[f"#{floor}SG"[cell] for cell in row] for row in plan]
    )
    np.testing.assert_array_equal(maze_file.parse(text, {}), plan)


def test_a_study_outlives_its_maze_file(train, tmp_path):
    file = tmp_path / "mano labirintas (ąč).txt"
    file.write_text("x---x\nx-xxx\n--*xx\n")
    options = [
        f"env.file={file}",
        "env.symbols.wall=x",
        "env.symbols.floor=-",
        "env.symbols.goal=*",
        "env.start=[0,3]",
    ]
    study = rlbench.train(["mlflow.enabled=false", "algo=value_iteration,q_learning", *options])
    file.unlink()
    assert (
        study.results["eval_length"].tolist()
        == rlbench.evaluate(study)["eval_length"].tolist()
        == [5, 5]
    )

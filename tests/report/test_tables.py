import csv
import json

import pytest
from markdown_it import MarkdownIt

from llava_perspective.report.page import holm


def figures(page):
    with page.with_suffix(".csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_table_is_written_in_every_format_without_the_leaked_question(
    cli, three_runs, tmp_path
):
    page = tmp_path / "out" / "report.html"
    assert len(cli("report", *three_runs, "--out", page).out.splitlines()) == 4
    totals = [row for row in figures(page) if row["group"] == "total"]
    assert [[row[key] for key in ("model", "prompt", "correct", "n")] for row in totals] == [
        ["base", "Direct", "6", "12"],
        ["tuned", "Direct", "11", "11"],
        ["tuned", "CoT", "10", "11"],
        ["tuned", "Avg", "", ""],
    ]
    assert "| Total | 0.50 | 1.00 | 0.91 | **0.95** |" in page.with_suffix(".md").read_text()
    latex = page.with_suffix(".tex").read_text()
    assert r"Total & 0.50 & 1.00 & 0.91 & \textbf{0.95} \\" in latex
    assert r"\multicolumn{3}{c}{tuned}" in latex


def test_the_published_answers_give_the_papers_subsets_and_all_items(cli, shared_data, tmp_path):
    published = shared_data / "published_answers"
    page = tmp_path / "report.html"
    cli("report", *published.glob("*/*.*.jsonl"), "--out", page, "--gallery-size", 3)
    found = {
        (
            f"{row['benchmark']}/{row['model']}.{row['prompt'].lower()}.jsonl",
            row["items"],
            row["group"],
        ): row
        for row in figures(page)
    }
    for run, expected in json.loads((published / "expected.json").read_text()).items():
        for key, items in (("all", "all items"), ("in_paper", "paper's subset")):
            for group, counts in expected[key].items():
                row = found[run, items, group]
                assert [int(row["correct"]), int(row["n"])] == counts


def test_a_part_of_a_benchmark_is_named_as_a_part(cli, three_runs, tmp_path):
    cli("report", three_runs[0], "--where", "answer=left", "--out", tmp_path / "report.html")
    total = figures(tmp_path / "report.html")[-1]
    assert (total["benchmark"], total["n"]) == ("toy (answer=left)", "6")


def test_no_run_is_lost_to_another_of_the_same_name(cli, make_run, tmp_path):
    runs = [
        make_run("a", "/one/checkpoint"),
        make_run("b", "/two/checkpoint", wrong=(0,)),
        make_run("c", "/two/checkpoint", wrong=(0, 1)),
        make_run("d", "/one/checkpoint", wrong=(0, 1, 2), text=" on a table"),
    ]
    cli("report", *runs, "--out", tmp_path / "report.html")
    totals = [row for row in figures(tmp_path / "report.html") if row["group"] == "total"]
    assert [(row["benchmark"], row["model"], row["correct"]) for row in totals] == [
        ("toy, set 1", "one/checkpoint", "12"),
        ("toy, set 1", f"two/checkpoint ({runs[1]})", "11"),
        ("toy, set 1", f"two/checkpoint ({runs[2]})", "10"),
        ("toy, set 2", "one/checkpoint", "9"),
    ]


def test_runs_that_record_no_model_are_not_taken_for_one(cli, make_run, tmp_path):
    runs = make_run("first", ""), make_run("second", "", "cot")
    answers = runs[1] / "answers.jsonl"
    answers.write_text(answers.read_text().replace('"text"', '"model_id": "tuned", "text"'))
    cli("report", *runs, "--out", tmp_path / "report.html")
    columns = {(row["model"], row["prompt"]) for row in figures(tmp_path / "report.html")}
    assert columns == {("first", "Direct"), ("tuned", "CoT")}


def test_undescribed_folders_of_one_name_are_not_taken_for_one_model(cli, make_run, tmp_path):
    runs = make_run("base/results", ""), make_run("tuned/results", "")
    for run in runs:
        (run / "run.json").unlink()
    cli("report", *runs, "--out", tmp_path / "report.html")
    models = {row["model"] for row in figures(tmp_path / "report.html")}
    assert models == {"base/results", "tuned/results"}


@pytest.mark.parametrize("name", ["=1+1", " @SUM(A1)", "-2;=3", "+1\n=2"])
def test_a_formula_stays_text_in_the_csv(cli, make_run, tmp_path, name):
    run = make_run("run", "model", benchmark=name)
    cli("report", run, f"--name={name}", "--out", tmp_path / "report.html")
    for row in figures(tmp_path / "report.html"):
        cells = [part for cell in row.values() for part in cell.split(";")]
        assert not any(cell.strip().startswith(tuple("=+-@")) for cell in cells)
        assert row["model"].replace("'", "").split() == name.split()


def test_markup_stays_text_in_markdown_and_latex(cli, make_run, tmp_path):
    name = r"[a](b) <img src=x> *c* `d` |e| $f$ \input{g} 5% h_i^^41 &amp; #~"
    cli(
        "report", make_run("run", "m", benchmark=name), "--name", name, "--out", tmp_path / "r.html"
    )
    blocks = MarkdownIt().enable("table").parse((tmp_path / "r.md").read_text())
    pieces = [piece for block in blocks for piece in block.children or ()]
    assert {piece.type for piece in pieces} == {"text"}
    assert name in [piece.content for piece in pieces]
    assert (
        r"{[}a{]}(b) \textless{}img src=x\textgreater{} {*}c{*} `d` \textbar{}e\textbar{} \$f\$ "
        r"\textbackslash{}input\{g\} 5\% h\_i\textasciicircum{}\textasciicircum{}41 \&amp; "
        r"\#\textasciitilde{} & Aligned"
    ) in (tmp_path / "r.tex").read_text()


def test_a_file_beside_the_page_is_not_overwritten_unasked(cli, three_runs, tmp_path):
    (tmp_path / "notes.md").write_text("mine")
    page = tmp_path / "notes.html"
    assert "notes.md already exists" in cli("report", *three_runs, "--out", page, code=2).err
    assert (tmp_path / "notes.md").read_text() == "mine" and not page.exists()
    cli("report", *three_runs, "--out", page, "--overwrite")
    assert page.exists()


def test_mistakes_get_one_message(cli, three_runs, tmp_path):
    run, out = three_runs[0], ("--out", tmp_path / "report.html")
    assert "listed twice" in cli("report", run, run, *out, code=2).err
    assert "must end in .html" in cli("report", run, "--out", tmp_path / "r.csv", code=2).err
    assert "3 runs and 1 names" in cli("report", *three_runs, "--name", "a", *out, code=2).err
    assert "holds no figures" in cli("report", run, "--analysis", run, *out, code=2).err
    assert "gold.jsonl does not exist" in cli("report", tmp_path, *out, code=2).err


def test_a_run_whose_questions_all_leaked_and_whose_images_are_gone(cli, make_run, tmp_path):
    runs = make_run("a", "a"), make_run("b", "b", "cot", seen=list(range(12)))
    (tmp_path / "picture.png").unlink()
    outcome = cli("report", *runs, "--out", tmp_path / "report.html")
    assert "12 of 12 questions are shown without their image" in outcome.err
    assert {row["model"] for row in figures(tmp_path / "report.html")} == {"a"}


def test_holm_adjusts_by_rank_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])

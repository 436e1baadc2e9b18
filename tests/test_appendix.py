import random
import re
import shutil
import subprocess
from pathlib import Path

import docx
import nbformat
import pandas as pd
import pytest
from nbformat import v4
from reporting import measured, results_of, start

from recnb import models
from recnb.data.catalogue import CATALOGUE
from recnb.errors import InputError, RecnbError
from recnb.report import appendix
from recnb.report.appendix import methods, outline, sources
from recnb.report.appendix.runs import read_runs

FORMAT_1 = Path(__file__).parent / "format1"
PACKAGES = "booktabs,graphicx,longtable,amsmath,url"
LABELS = ["50% & more_", "<b>x</b>", "$x$", "=1+1", "[a] *b* #1 {c}", "\\input~^|", "a--b", "Ærø é"]
FOREIGN = {"协同过滤": "XieTongGuoLu", "Ιεραρχικός": "Ierarchikos"}
COMPLAINTS = r"^!.*|Overfull.*|Missing character.*|.*(?:undefined|multiply.defined|Float too).*"

needs_tex = pytest.mark.skipif(
    not all(map(shutil.which, ["pdflatex", "xelatex", "bibtex", "pdftotext"])),
    reason="needs TeX Live with xelatex, and poppler",
)


def small_run(out, seed=0):
    report = start(out, seed=seed)
    report.choices({"Step size": "Tuned."})
    return report.study.save()


@pytest.fixture
def no_tex(monkeypatch):
    monkeypatch.setenv("PATH", "")


@pytest.mark.filterwarnings("error::UserWarning")
def test_without_tex_all_else_is_written_and_a_line_says_what_to_install(tmp_path, no_tex, capfd):
    cleared = v4.new_code_cell("pass", outputs=[v4.new_output("display_data")])
    notebook = v4.new_notebook(cells=[v4.new_markdown_cell("# Findings"), cleared])
    nbformat.write(notebook, small_run(tmp_path) / "executed.ipynb")
    assert "install TeX Live" in appendix.build([tmp_path])[-1]
    text = (tmp_path / "appendix/appendix.tex").read_text("utf-8")
    for fact in ["Step size", "seed 0", "synthetic", "numpy", "protocol is 5-fold"]:
        assert fact in text
    assert "Findings" in (tmp_path / "appendix/html/soccf-sample.html").read_text("utf-8")
    assert not capfd.readouterr().err


def test_a_title_gives_the_filters_and_the_split_unless_only_the_suffix_tells_runs_apart(tmp_path):
    start(tmp_path, core=3, split="time").study.save()
    folders = [small_run(tmp_path, seed) for seed in (1, 2)]
    subjects = {run.subject for run in read_runs([tmp_path], [])}
    assert subjects == {"sample, 3-core, by time", *(folder.name for folder in folders)}


def test_a_section_has_a_heading_for_each_experiment(tmp_path, no_tex):
    report = start(tmp_path)
    report.data()
    report.study.experiment("cold")(lambda: report.table(pd.DataFrame({"n": [1]}), "one", "One."))
    report.choices({"Step size": "Tuned."})
    report.study.save()
    appendix.build([tmp_path])
    text = (tmp_path / "appendix/appendix.tex").read_text("utf-8")
    found = re.findall(r"(?:recnbheading\{|label\{tab:soccf:sample:)(.*?)\}", text)
    closing = [outline.CLOSING, "choices_made", "Record", "run.json"]
    assert found == ["data", r"Cold \& new", "one", *closing]
    assert r"\caption[{One (sample)}]{One." in text


def test_labels_are_unique_and_do_not_move_when_runs_are_added(tmp_path, no_tex):
    def labels(*dirs):
        appendix.build([tmp_path / name for name in dirs])
        text = (tmp_path / "a/appendix/appendix.tex").read_text("utf-8")
        return re.findall(r"\\label\{(tab:soccf.*?)\}", text)

    small_run(tmp_path / "a")
    before = labels("a", "a/soccf")
    small_run(tmp_path / "a", seed=1)
    small_run(tmp_path / "b")
    after = labels("a", "b")
    assert before == ["tab:soccf:sample:choices_made", "tab:soccf:sample:run.json"]
    assert len(set(after)) == len(after) == 6 and set(before) < set(after)


def test_only_its_own_files_are_deleted_or_replaced(tmp_path, no_tex):
    executed = small_run(tmp_path) / "executed.ipynb"
    nbformat.write(v4.new_notebook(), executed)
    appendix.build([tmp_path])
    (tmp_path / "appendix/html/mine.html").write_text("mine")
    executed.unlink()
    appendix.build([tmp_path])
    assert [path.name for path in (tmp_path / "appendix/html").iterdir()] == ["mine.html"]

    theirs = tmp_path / "thesis/appendix/appendix.tex"
    theirs.parent.mkdir(parents=True)
    theirs.write_text("my own")
    with pytest.raises(InputError, match="was not written by recnb"):
        appendix.build([tmp_path / "thesis", tmp_path])
    assert theirs.read_text() == "my own"


def test_missing_runs_and_files_are_named(tmp_path, no_tex):
    with pytest.raises(InputError, match="no run in or under"):
        appendix.build([tmp_path])
    (small_run(tmp_path) / "choices_made.tex").unlink()
    with pytest.raises(InputError, match="choices_made.tex is missing"):
        appendix.build([tmp_path])


def read(folder):
    """The appendix's LaTeX, and its Word document."""
    tex = (folder / "appendix/appendix.tex").read_text("utf-8")
    return tex, docx.Document(folder / "appendix/appendix.docx")


def paragraphs(document, style=""):
    found = [each for each in document.paragraphs if each.style.name.startswith(style)]
    return ["".join(each._p.xpath(".//w:t/text()")) for each in found]


def test_a_format_1_folder_opens_whole_under_its_released_labels(tmp_path, no_tex):
    appendix.build([tmp_path, FORMAT_1])
    tex, document = read(tmp_path)
    [run] = (FORMAT_1 / "soccf").iterdir()
    for kind, suffix in [("tab", "tex"), ("fig", "pdf")]:
        for file in run.glob(f"*.{suffix}"):
            assert rf"\label{{{kind}:soccf:{run.name}:{file.stem}}}" in tex
    for label in ["app:recnb", f"sec:soccf:{run.name}", f"tab:soccf:{run.name}:run.json"]:
        assert rf"\label{{{label}}}" in tex
    assert "saved by recnb 0.1" in tex and "One-class collaborative filtering based" in tex
    captions = paragraphs(document, "Caption")
    assert all(re.match(r"(Table|Figure) A\.\d+: (?!Figure|Table)", each) for each in captions)
    assert any("original paper: figure 1" in each for each in captions)
    assert len(captions) == len(set(re.findall(r"\\label\{((?:tab|fig):.*?)\}", tex)))


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """Two runs of a paper's notebook and one of a reader's own, with the same diagram."""
    out = tmp_path_factory.mktemp("studies")
    for notebook, seed in [("paper", 0), ("paper", 1), ("mine", 0)]:
        report = start(out, notebook, seed=seed)
        report.table(pd.DataFrame({"Label": LABELS, "Gain": -1 / 3}), "labels", " ".join(LABELS))

        @report.study.experiment("cold")
        def _(report=report, seed=seed):
            found = [measured("MaxF", [0.6]), measured("EASE, weak", [0.7 + seed / 10])]
            results = report.study._running.results = results_of(report, found)
            report.means(results, "means", "Means.")
            report.answer("It *answers* {}.", "$5 & more")
            report.dots(results.only("MaxF"), "dots", "auc", "Dots.")
            frame = pd.DataFrame({"Why": ["too large (RECNB_MEMORY_GB raises the limit)"]})
            report.table(frame, "refused", "Refused.")

        is_papers = notebook == "paper"
        report.claim(1, "Theirs.", "Always.", paper=is_papers)(lambda: ("reproduced", "See."))
        report.claim(2, "Mine.", "Always.")(lambda: ("reproduced", "See."))
        report.verdicts()
        report.abstract("We *found* this.", figure="dots")
        report.study.save()
    return out


def test_the_whole_form_has_sentences_methods_and_own_claims_apart(studies, tmp_path, no_tex):
    appendix.build([tmp_path, studies])
    tex, document = read(tmp_path)
    sections = paragraphs(document, "Heading 2")
    assert sections[0] == "Summary" and sections[-2:] == ["Methods", "Sources"]
    assert sections[-3] == "Our own study: Mine on sample (synthetic)"
    text = paragraphs(document)
    assert text.count("It answers $5 & more.") == text.count("We found this.") == 3
    assert text.count("Our own claims") == 4
    assert sum(each.startswith("Popularity (also shown as MaxF).") for each in text) == 1
    assert r"\mathrm{diag}(B)" in tex and "Steck (2019)" in tex and "Embarrassingly" in tex
    assert "OCCF" not in tex and "RECNB" not in tex + document.element.xml

    [labels] = [table for table in document.tables if table.cell(0, 0).text == "Label"]
    assert [cell.text for cell in labels.columns[0].cells[1:]] == LABELS
    assert len(re.findall(r"\\label\{tab:\w+:[\w-]+:labels\}", tex)) == 3


def test_the_reader_chooses_the_short_form_runs_and_exhibits(studies, tmp_path, no_tex):
    def shown(**choices):
        appendix.build([tmp_path, studies], **choices)
        tex = (tmp_path / "appendix/appendix.tex").read_text("utf-8")
        return re.findall(r"\\label\{(?:tab|fig):(?!recnb)(\w+):[\w-]+:(.*?)\}", tex), tex

    labels, tex = shown(short=True, runs=["mine"])
    assert labels == [("mine", "verdicts"), ("mine", "dots")]
    assert "We found this." in tex and "Popularity" in tex and "EASE" not in tex
    labels, tex = shown(runs=["paper/sample"], exhibits=["mea*"])
    assert labels == [("paper", "means"), ("paper", "run.json")] and "EASE" in tex
    with pytest.raises(InputError, match="no table or figure 'dot'. Did you mean 'dots'"):
        shown(exhibits=["dot"])


def test_every_model_has_a_definition_and_its_sources():
    classes = {name: getattr(models, name) for name in models.__all__ if name[0].isupper()}
    concrete = {name for name, kind in classes.items() if issubclass(kind, models.Model)}
    defined = methods.definitions()
    assert concrete - {"Model", "Ranker", "Predictor"} == set(defined)
    for place, each in enumerate(defined.values()):
        assert each.predicts == issubclass(classes[each.name], models.Predictor)
        assert set(each.after) <= set(list(defined)[:place]) and each.equations
        assert all(sources.source(key).title for key in each.sources)


def test_a_label_names_its_model_unless_the_run_recorded_another():
    rows = [("PMF", "auc"), ("CPMF, tuned", "rmse"), ("Mine", "auc"), ("SVD", "auc")]
    results = pd.DataFrame(rows, columns=["method", "metric"])
    assert methods.models_of(results, {"SVD": "MySVD"}) == {"PMF": "OCCF", "CPMF, tuned": "CPMF"}
    assert methods.models_of(results.assign(metric="mae"), {})["PMF"] == "PMF"


def test_every_data_set_has_its_bibtex_entry(tmp_path, no_tex):
    small_run(tmp_path)
    appendix.build([tmp_path])
    keys = re.findall(r"@\w+\{(.*),", (tmp_path / "appendix/references.bib").read_text())
    assert {entry.citation for entry in CATALOGUE.values()} <= set(keys)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """An appendix of awkward labels, over 100 tables of every shape, and 25 figures in a row."""
    out = tmp_path_factory.mktemp("thesis") / "my runs"
    report, lot = start(out), random.Random(0)
    labels = [*LABELS, *FOREIGN]
    report.claim(1, " ".join(labels), rule="Always. " * 40)(
        lambda: ("not reproduced", "It fell. " * 60)
    )
    report.data()
    report.table(pd.DataFrame({"Label": labels, "Gain": -1 / 3}), "labels", " ".join(labels))
    report.table(pd.DataFrame({"Row": range(80), "Text": "words " * 20}), "long", "Long.")
    report.table(pd.DataFrame([["0.8123 ± 0.0123"] * 25] * 3), "wide", "Wide.")
    words = [
        *labels,
        "W" * 45,
        "协同过滤" * 10,
        "😀",
        "λ_S",
        "Interdisciplinarity",
        "a",
        "0.5",
        "Mmm",
    ]
    for number in range(15):
        columns, most = lot.randint(1, 9), lot.randint(1, 4)
        texts = [" ".join(lot.choices(words, k=lot.randint(1, most))) for _ in range(4 * columns)]
        frame = pd.DataFrame([texts[row::4] for row in (1, 2, 3)], columns=texts[::4])
        report.table(frame, f"random_{number}", f"Random {texts[0]}.")
    with report.figure("figure", "Figure 1. 协同过滤, 50% & more_.", pd.DataFrame()) as axes:
        axes.plot([0, 1], label="$x$")
    folder = report.study.save()
    for number in range(24):
        files = {end: (folder / f"figure{end}").read_bytes() for end in (".pdf", ".png", ".csv")}
        report.study.keep(f"copy_{number}", "figure", "A copy.", files)
    for number in range(90):
        report.table(pd.DataFrame({"n": [number]}), f"small_{number}", "Small.")
    report.verdicts()
    report.study.save()
    small_run(out, seed=1)
    with pytest.MonkeyPatch.context() as patch:  # so that TeX and Word set every equation
        patch.setattr(methods, "needed", lambda _: list(methods.definitions().values()))
        assert "with xelatex" in appendix.build([out, FORMAT_1])[-1]
    return out


def typeset(engine, folder, body, preamble="", size="10pt", passes=3):
    """Compile a plain report, see that TeX has no complaint, and return the text of the PDF."""
    folder.mkdir(exist_ok=True)
    (folder / "main.tex").write_text(
        rf"\documentclass[{size}]{{report}}\usepackage{{{PACKAGES}}}{preamble}"
        rf"\begin{{document}}{body}\end{{document}}"
    )
    for _ in range(passes):
        command = [engine, "-interaction=nonstopmode", "-halt-on-error", "main"]
        done = subprocess.run(command, cwd=folder, capture_output=True)
    log = (folder / "main.log").read_text("utf-8", errors="replace")
    assert re.findall(COMPLAINTS, log, re.MULTILINE) == []
    assert done.returncode == 0
    return text_of(folder / "main.pdf")


def text_of(pdf):
    return subprocess.check_output(["pdftotext", "-layout", pdf, "-"]).decode()


@pytest.mark.slow
@needs_tex
@pytest.mark.parametrize(
    ("engine", "size", "command"),
    [
        ("pdflatex", "11pt", r"\input{../my runs/appendix/appendix}"),
        ("pdflatex", "12pt", r"\subimport{../my runs/appendix/}{appendix}"),
        ("xelatex", "10pt", r"\input{../my runs/appendix/appendix}"),
    ],
)
def test_it_compiles_cleanly_in_a_plain_report(built, engine, size, command):
    body = r"\tableofcontents\listoftables\listoffigures "
    body += rf"See \ref{{fig:soccf:sample:copy_23}}.\appendix{command}"
    preamble = r"\usepackage{import}" * ("subimport" in command)
    text = typeset(engine, built.parent / f"{engine}{size}", body, preamble, size)
    number = re.search(r"See (A\.\d+)\.", text)[1]
    assert f"Figure {number}: A copy." in text
    for label in ["50% & more", "<b>x</b>", "$x$", "=1+1", "[a] *b* #1 {c}", "a--b"]:
        assert re.search(rf"^ *{re.escape(label)}.* −0.3333", text, re.MULTILINE)
    for label, substitute in FOREIGN.items():
        shown = substitute if engine == "pdflatex" else label
        assert re.search(rf"^ *{shown} +−0.3333", text, re.MULTILINE)
    assert "transliterated" in text


@pytest.mark.slow
@needs_tex
def test_a_table_compiles_on_its_own(built):
    body = "".join(rf"\input{{../my runs/soccf/sample/{name}}}" for name in ["labels", "long"])
    text = typeset("pdflatex", built.parent / "alone", body + r"\ref{tab:soccf:sample:long}")
    assert "XieTongGuoLu" in text and "Table 2, continued" in text


@pytest.mark.slow
@needs_tex
def test_bibtex_reads_every_reference(built):
    folder = built.parent / "cited"
    folder.mkdir()
    shutil.copy(built / "appendix/references.bib", folder)
    body = r"Text.\nocite{*}\bibliographystyle{plain}\raggedright\bibliography{references}"
    typeset("pdflatex", folder, body, passes=1)
    assert "Warning" not in subprocess.check_output(["bibtex", "main"], cwd=folder, text=True)
    assert "Kouneli" in typeset("pdflatex", folder, body, passes=2)


@pytest.mark.slow
@needs_tex
def test_the_standalone_pdf_is_complete(built):
    text = text_of(built / "appendix/appendix.pdf")
    assert "协同过滤" in text and "Figure A.25:" in text and "??" not in text


@pytest.mark.slow
@needs_tex
@pytest.mark.parametrize("engine", ["xelatex", "pdflatex"])
def test_either_engine_gives_the_same_pdf_twice(tmp_path, monkeypatch, engine):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: which(name) if name == engine else None)
    small_run(tmp_path)
    pdfs = []
    for _ in range(2):
        assert engine in appendix.build([tmp_path])[-1]
        pdfs.append(Path(tmp_path, "appendix/appendix.pdf").read_bytes())
    assert pdfs[0] == pdfs[1]


@pytest.mark.slow
@needs_tex
def test_a_failure_of_tex_is_one_line_and_keeps_the_source(tmp_path):
    (small_run(tmp_path) / "choices_made.tex").write_text(r"\nosuchcommand")
    with pytest.raises(RecnbError, match="Undefined control sequence"):
        appendix.build([tmp_path])
    assert (tmp_path / "appendix/appendix.tex").exists()

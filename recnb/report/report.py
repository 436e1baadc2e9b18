"""What a notebook calls. Each call shows an exhibit, and the study keeps its files until `save`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from recnb.errors import CannotRun, InputError
from recnb.metrics import named
from recnb.report import canvas, frames, latex, latex_table, reasons, screen, sentences, tables
from recnb.report.drawn import drawn
from recnb.report.frames import Metrics
from recnb.report.palette import Look, looks
from recnb.report.plots import differences, means, readings, tails
from recnb.report.plots.axes import Setting
from recnb.report.table import Table
from recnb.report.text import Markdown, fill, joined, plain, without_markup
from recnb.study.claims import UNJUDGED, Claim
from recnb.study.readings import Reading, Readings
from recnb.study.results import MethodAt, Results, as_json
from recnb.study.rules import hardest
from recnb.study.study import Study

Function = TypeVar("Function", bound=Callable[..., Any])


class Report:
    """Shows a study's tables, figures and sentences, and gives them to the study to save.

    study: whose results they are.
    styles: {method: (colour, marker)}. A variant, named "X, something", takes X's colour.

    Every exhibit takes these arguments:

    name: the stem of its files, and the end of its LaTeX label.
    caption: plain text. Sentences on how to read the exhibit are added to it.
    show: False saves it without showing it.
    """

    def __init__(self, study: Study, styles: Mapping[str, Look] | None = None) -> None:
        self.study = study
        self.styles = dict(styles or {})
        self._figures: dict[str, list[screen.Bundle]] = {}  # as shown, for the abstract

    # Tables

    def means(
        self,
        results: Results,
        name: str,
        caption: str,
        metrics: Sequence[str] | None = None,
        across: str | None = None,
        published: tables.Published | None = None,
        *,
        sort: bool = True,
        show: bool = True,
    ) -> None:
        """A table of each method's mean ± standard deviation over the folds.

        results: from `study.compare` or `study.sweep`. For name, caption and show, see `Report`.
        metrics: their names; by default all that were measured.
        across: a setting whose values become columns.
        published: further columns, as {title: {method: value}}.
        sort: the best method first, if each has one row.
        """
        summary, shown = self._summary(results, metrics, across)
        table = tables.of_means(summary, shown, across, published, sort, results.tuned_once)
        caption = joined(caption, _tuning_note(results, shown))
        self._table(name, caption, table, show, says=sentences.of_means(summary, shown))

    def tests(self, tests: pd.DataFrame, name: str, caption: str, *, show: bool = True) -> None:
        """A table of the paired `tests` from `study.test`. For the rest, see `Report`."""
        table = tables.of_tests(tests, _metrics(tests.metric))
        self._table(name, caption, table, show, says=self.comparison(tests))

    def table(
        self,
        frame: pd.DataFrame,
        name: str,
        caption: str,
        timing: bool = False,
        *,
        decimals: int | Mapping[str, int] | None = None,
        show: bool = True,
    ) -> None:
        """Any `frame` as a table. For name, caption and show, see `Report`.

        timing: set it if the table holds times, which no two runs share.
        decimals: for all columns, or by column. A column named for a metric has the metric's.
        """
        frame, metrics = pd.DataFrame(frame), {}
        for column in frame.columns:
            with suppress(InputError):
                metrics[column] = named(str(column))
        self._table(name, caption, tables.of_frame(frame, metrics, decimals), show, timing)

    def data(self, published: Mapping[str, int] | None = None, *, show: bool = True) -> None:
        """The table `data`: its counts, before and after any filters, and then its notes.

        published: a paper's counts, by the names of the rows, as in {"Users": 943}.
        show: False saves it without showing it.
        """
        data = self.study.data
        table = tables.of_data(data, self.study.unfiltered, published or {})
        self._table("data", f"The data set {data.name}.", table, show)
        notes = [*data.notes, *self.study.protocol.notes(data)]
        if notes and show:
            self.say("\n".join(["- {}"] * len(notes)), *notes)

    def choices(self, choices: Mapping[str, str] | Readings, *, show: bool = True) -> None:
        """What the paper leaves open.

        choices: {question: our choice, and why} for the table `choices_made`, or `Readings` for
            the table `open_choices`.
        show: False saves it without showing it.
        """
        if isinstance(choices, Readings):
            caption = "The choices that the paper leaves open. A reading takes one option of each."
            self._table("open_choices", caption, tables.of_frame(choices.frame, {}), show)
        else:
            table = tables.of_text(["Question", "Our choice"], list(choices.items()))
            caption = "What the paper leaves open, and what we chose."
            self._table("choices_made", caption, table, show)

    def tuned(self, *, show: bool = True) -> None:
        """The table `tuned`, which marks values at an edge of their grid. See `Report` for show."""
        where = "in the first split only" if self.study.tunes_once else "inside the splits"
        caption = (
            f"Tuned settings. They were chosen on validation data {where}, and are counted here "
            "over splits, metrics and experiments."
        )
        self._table("tuned", caption, tables.of_tuned(self.study.tuned), show)

    def verdicts(self, *, show: bool = True) -> None:
        """The table `verdicts`, and `own_verdicts` if the paper's claims are not the only ones.

        The files also have each claim's evidence and rule. For show, see `Report`.
        """
        for name, caption, claims in tables.claims_apart(self.study.claims):
            self._table(name, caption, tables.of_verdicts(claims, in_full=True), show=False)
            if show:
                self._show_table(caption, tables.of_verdicts(claims, in_full=False))

    # Figures

    def lines(
        self,
        results: Results,
        name: str,
        x: str,
        y: str | Sequence[str],
        caption: str,
        xlabel: str | None = None,
        log: bool = False,
        panels: str | None = None,
        *,
        mark: Any = None,
        mark_label: str = "the paper's",
        bars: bool = True,
        clip: bool = True,
        show: bool = True,
    ) -> None:
        """A figure of means over a setting. A method without that setting is a flat line.

        results: from `study.sweep`. For name, caption and show, see `Report`.
        x, xlabel, log: the setting, the label of its axis, and whether that is logarithmic.
        y: a metric, or several for a panel each.
        panels: a second setting, with a panel for each of its values.
        mark, mark_label: a value of `x` to point out, and what to call it.
        bars: whether to draw the standard deviation over folds.
        clip: write a value far from the rest at the edge, so that it does not set the axis.
        """
        summary, metrics = self._summary(results, y, x, panels)
        along = Setting(x, xlabel, log, mark, mark_label)
        arguments = frames.measured(summary), metrics, self.styles, along, panels, bars, clip
        self._plot_means(name, caption, summary, self._draw(means.lines, *arguments), show)

    def dots(
        self,
        results: Results,
        name: str,
        y: str | Sequence[str],
        caption: str,
        across: str | None = None,
        *,
        sort: bool = True,
        clip: bool = True,
        show: bool = True,
    ) -> None:
        """A figure of means, with a row for each method. To compare methods, use `differences`.

        results: from `study.compare`. For name, caption and show, see `Report`.
        y: a metric, or several for a panel each.
        across: a setting, with a panel for each of its values.
        sort: the best method of the first panel first.
        clip: write a value far from the rest at the edge, so that it does not set the axis.
        """
        summary, metrics = self._summary(results, y, across)
        arguments = frames.measured(summary), metrics, self.styles, across, sort, clip
        self._plot_means(name, caption, summary, self._draw(means.dots, *arguments), show)

    def differences(
        self,
        tests: pd.DataFrame,
        name: str,
        caption: str,
        *,
        x: str | None = None,
        xlabel: str | None = None,
        log: bool = False,
        panels: str | None = None,
        mark: Any = None,
        mark_label: str = "the paper's",
        show: bool = True,
    ) -> None:
        """A figure of paired differences with their intervals, in a panel for each metric.

        tests: from `study.test`. For name, caption and show, see `Report`.
        x: a setting to draw lines over; "against_beta" is the rival's beta. By default, each
            test has a row.
        xlabel, log, panels, mark, mark_label: as in `lines`.
        """
        if not len(tests):
            raise CannotRun("no pair of these methods could be tested")
        along = Setting(x, xlabel, log, mark, mark_label) if x else None
        arguments = tests, _metrics(tests.metric), self.styles, along, panels
        drawing, says = self._draw(differences.differences, *arguments), self.comparison(tests)
        self._figure(name, caption, frames.plotted_tests(tests), drawing, show, says=says)

    def paired(
        self,
        results: Results,
        pairs: Sequence[tuple[MethodAt, MethodAt]],
        name: str,
        caption: str,
        *,
        across: str | None = None,
        figure: str | None = None,
        closest: int | None = None,
        show: bool = True,
    ) -> pd.DataFrame:
        """Test pairs of methods by every metric, and give one exhibit and its sentence.

        The means are saved as `name`, and the tests, which are returned, as `name`_tests.

        results, pairs: as in `study.test`. For caption and show, see `Report`.
        across: a setting whose values become the columns of the means.
        figure: the name of a figure of the differences, which is shown in place of the means.
        closest: draw only this many of the hardest rivals, and speak only of the hardest.
        """
        tests = self.study.test(results, pairs, results.metrics)
        is_drawn = figure is not None and len(tests) > 0
        self.tests(tests, f"{name}_tests", caption, show=False)
        self.means(results, name, caption, across=across, show=show and not is_drawn)
        if figure and is_drawn:
            rivals = hardest(tests, closest).against if closest else tests.against
            self.differences(tests[tests.against.isin(rivals)], figure, caption, show=show)
        if show and len(tests):
            self.answer(hardest(tests) if closest else tests)
        return tests

    def readings(
        self,
        number: int | str,
        name: str,
        caption: str,
        effect: str = "Effect",
        *,
        metric: str | None = None,
        show: bool = True,
    ) -> None:
        """A figure of one claim's effect under every reading, with each reading's options below.

        number: of the claim, which must give an effect. For name, caption and show, see `Report`.
        effect: the label of the axis, such as "SOCCF minus OCCF, in AUC".
        metric: that of the effect, whose smallest effect of interest is drawn as a band.
        """
        claim, judged = self.study.claim(number)
        if claim.verdict in UNJUDGED:
            self.say("Not drawn, as claim {} {}.", number, sentences.of_verdict(claim))
            return
        if judged.effect.isna().all():
            raise InputError(
                f"Claim {number} has no effect to draw: return one after its verdict and evidence, "
                "such as results.estimate(a) - results.estimate(b)"
            )
        smallest = named(metric).smallest_effect if metric else 0.0
        arguments = judged, self.study.open_choices, claim.decided_by, effect, smallest
        plotted = judged.drop(columns="id").reset_index(drop=True)
        drawing = self._draw(readings.readings, *arguments)
        says = fill("The claim {}.", sentences.of_verdict(claim))
        self._figure(name, caption, plotted, drawing, show, says=says)

    def tails(
        self, counts: Mapping[str, np.ndarray], name: str, caption: str, *, show: bool = True
    ) -> None:
        """For each array in `counts`, the share that reaches 1, 2, 4 and so on. See `Report`."""
        shares = tails.shares(counts)
        self._figure(name, caption, shares, self._draw(tails.tails, shares), show)

    @contextmanager
    def figure(
        self,
        name: str,
        caption: str,
        plotted: pd.DataFrame,
        height: float = 2.9,
        columns: int = 1,
        timing: bool = False,
        *,
        show: bool = True,
    ) -> Iterator[Any]:
        """A `with` block that gives axes to draw on. For name, caption and show, see `Report`.

        plotted: the numbers that it shows, which are saved beside it.
        height: in inches.
        columns: with more than one, the block gives an array of axes.
        timing: set it if the figure shows times, which no two runs share.

        Labelled lines get one legend below. Text is not mathtext, unless `parse_math=True`.
        """
        with canvas.blank() as figure:
            figure.set_figheight(height)
            yield figure.subplots(1, columns)
            drawing = canvas.finish(figure, self.study.data.synthetic)
        self._figure(name, caption, plotted, drawing, show, timing)

    def style(self, method: str) -> dict[str, Any]:
        """The `method`'s color and marker, as keywords for matplotlib."""
        colour, marker = looks([method], self.styles)[method]
        return {"color": colour, "marker": marker}

    # Sentences

    def say(self, template: str, /, *values: Any, **named: Any) -> None:
        """Show a Markdown `template`, filled as by `str.format`. `values` and `named` stay text."""
        screen.show(screen.markdown(fill(template, *values, **named)))

    def answer(self, template: str | pd.DataFrame, /, *values: Any, **named: Any) -> None:
        """Show the sentence that reads the latest exhibit, and save it for the appendix.

        template, values, named: as in `say`. Or give paired tests, for their `comparison`.
        """
        if isinstance(template, pd.DataFrame):
            template, values = "{}", (self.comparison(template),)
        sentence = fill(template, *values, **named)
        self.study.note(without_markup(sentence))
        self.say("{}", sentence)

    def comparison(self, tests: pd.DataFrame) -> Markdown:
        """Paired `tests` in words: whom each method beats, ties with and loses to."""
        return sentences.of_tests(tests, _metrics(tests.metric))

    def lead(
        self, experiment: str, method: str, in_words: Mapping[str, str] | None = None
    ) -> Markdown:
        """How `method` did against its closest rival by each metric, as words to follow its name.

        experiment: the id of the one that tested it.
        in_words: {metric: what to call it}, for a reader who has not met the metric.

        Its own variants, named "method, something", and tests at a setting are left out.
        """
        tests = self.study.comparisons
        tests = tests[(tests.experiment == experiment) & (tests.method == method)]
        tests = tests[(tests.setting == "{}") & ~tests.against.str.startswith(f"{method},")]
        if not len(tests):
            raise CannotRun(f"the experiment {experiment!r} made no test of {method}")
        return sentences.of_lead(hardest(tests), _metrics(tests.metric), in_words or {})

    def verdict(self, number: int | str) -> Markdown:
        """The verdict on claim `number`, as the words that follow "The claim"."""
        return sentences.of_verdict(self._claim(number)[0], with_choices=False)

    def why(
        self,
        number: int | str,
        in_words: reasons.Words | None = None,
        effect: str = "its effect",
        metric: str | None = None,
    ) -> Markdown:
        """A sentence on what lies behind the verdict on claim `number`.

        It gives the options that decide; or if all readings agree, the range of the effect.

        in_words: {choice: {option: a clause that can follow "where"}}, for a reader who has not
            seen the table of choices. One clause with {} in it serves all options of a choice.
        effect, metric: what the claim's effect is, and its metric; by default the study's.
        """
        claim, judged = self._claim(number)
        if claim.verdict in UNJUDGED:
            return fill("The reason is that {}.", claim.evidence)
        if claim.decided_by:
            return reasons.of_options(judged, claim.decided_by, in_words or {})
        return reasons.of_effect(judged, effect, named(metric or self.study.metric))

    def tally(self) -> Markdown:
        """A sentence that counts the paper's claims by their verdicts."""
        return sentences.of_claims(self.study.claims)

    def finding(
        self,
        template: str,
        experiment: str,
        method: str,
        against: Collection[str] = (),
        metric: str | None = None,
        **setting: Any,
    ) -> None:
        """Show a sentence on a method's hardest paired test, if the experiment made any.

        template: as in `say`, with `{change}`, `{method}` and `{against}`.
        experiment, method, against, metric: as in `study.tests_of`; by default the study's metric.
        setting: that of the method in the test.
        """
        metric = metric or self.study.metric
        with suppress(CannotRun):
            tests = self.study.tests_of(experiment, method, against, metric)
            tests = tests[tests.setting == as_json(setting)]
            tests = tests.sort_values("difference", ascending=named(metric).higher_is_better)
            for test in tests.head(1).itertuples():
                change = sentences.of_change(test, _metrics(tests.metric))
                self.say(template, change=change, method=method, against=test.against)

    def claim(
        self,
        number: int | str,
        text: str,
        rule: str,
        *,
        paper: bool = False,
        readings: Readings | Sequence[Reading] | None = None,
        show: bool = True,
    ) -> Callable[[Function], Function]:
        """A decorator for a function that returns a verdict, its evidence, and perhaps an effect.

        number, text: the claim's id, and what it says.
        rule: how the function judges it, in words.
        paper: marks it as the paper's. Otherwise it is your own, and is "supported" or not.
        readings: call the function with each of these.
        show: False judges it without showing the verdict.
        """
        every = readings.every() if isinstance(readings, Readings) else readings

        def register(judge: Function) -> Function:
            found = self.study.add_claim(Claim(number, text, rule, judge, paper, every))
            if show:
                whose = "The paper's claim" if paper else "Our own claim"
                template = f"> **{whose} {{}}.** *{{}}* It {{}}.\n>\n> {{}}"
                self.say(template, number, text, sentences.of_verdict(found), found.evidence)
            return judge

        return register

    def abstract(self, *findings: str | Callable[[], str], figure: str | None = None) -> None:
        """Fill in the place that `first_screen` kept, and save it as abstract.md.

        findings: sentences in Markdown, which `fill` makes from values. Give a function in place
            of one that needs results: it is left out if they were not measured.
        figure: the name of a figure to show under them, if it was drawn.

        A last paragraph states the data, its filters and the protocol.
        """
        written = []
        for finding in findings:
            with suppress(CannotRun):
                written.append(finding() if callable(finding) else finding)
        is_other = bool(self.study.claims.paper.any()) and not self.study.is_papers_protocol
        lines = "\n".join(filter(None, written))  # which Markdown joins into one paragraph
        text = f"{lines}\n\n{sentences.of_run(self.study, is_other)}".strip()
        picture = self._figures.get(figure or "", [])
        saved = f"{text}\n\n![]({figure}.png)\n" if picture else f"{text}\n"
        self.study.keep(
            "abstract",
            "text",
            "",
            {".md": saved.encode()},
            shown=False,
            findings=without_markup(joined(*written)),
            figure=figure if picture else None,
            is_other_protocol=is_other,
        )
        screen.fill_first_screen(screen.markdown(text), *picture)

    def save(self) -> None:
        """Write the run's folder, and say where it is."""
        folder = self.study.save()
        # Not the whole path, which would differ wherever the notebook is verified.
        self.say("Saved as {}/{} in the folder that `out` names.", folder.parent.name, folder.name)

    def _summary(
        self, results: Results, metrics: str | Sequence[str] | None, *settings: str | None
    ) -> tuple[pd.DataFrame, Metrics]:
        """The rows of the results' summary for these metrics, once all names are checked."""
        self.study.check(results)
        if not results.measurements:
            raise CannotRun("no method was measured")
        chosen = _metrics([metrics] if isinstance(metrics, str) else metrics or results.metrics)
        for name in chosen:
            frames.require(name, results.metrics, "metric")
        for setting in settings:
            frames.require(setting, results.settings, "setting")
        summary = results.summary()
        return summary[summary.metric.isin(list(chosen))].reset_index(drop=True), chosen

    def _claim(self, number: int | str) -> tuple[Any, pd.DataFrame]:
        if self.study.has_skipped_cells and str(number) not in set(self.study.claims.id):
            raise CannotRun(f"the cell of claim {number} was not run")
        return self.study.claim(number)

    def _caption(self, *parts: str) -> str:
        return plain(joined(*parts, "The data is synthetic." if self.study.data.synthetic else ""))

    def _table(
        self,
        name: str,
        caption: str,
        table: Table,
        show: bool,
        timing: bool = False,
        says: str = "",
    ) -> None:
        """`says` is the exhibit's sentence in the appendix, unless `answer` gives it one."""
        label = f"tab:{latex.key(self.study.notebook, self.study.data.name)}:{name}"
        whole = self._caption(caption, table.notes)
        files = {".csv": table.csv(), ".tex": latex_table.tabulate(table, whole, label).encode()}
        usual = without_markup(says)
        self.study.keep(name, "table", whole, files, timing, shown=show, usual_sentence=usual)
        if show:
            self._show_table(caption, table)

    def _show_table(self, caption: str, table: Table) -> None:
        whole = self._caption(caption, table.notes)
        screen.show(screen.captioned(whole, table.html(), table.text()))

    def _draw(self, plot: Callable[..., str], *arguments: Any) -> canvas.Drawing:
        return drawn(plot, arguments, self.study.data.synthetic)

    def _plot_means(
        self, name: str, caption: str, summary: pd.DataFrame, drawing: canvas.Drawing, show: bool
    ) -> None:
        caption = joined(caption, frames.reasons(summary))
        says = sentences.of_means(summary, _metrics(summary.metric))
        self._figure(name, caption, summary.drop(columns="first"), drawing, show, says=says)

    def _figure(
        self,
        name: str,
        caption: str,
        plotted: pd.DataFrame,
        drawing: canvas.Drawing,
        show: bool,
        timing: bool = False,
        says: str = "",
    ) -> None:
        caption = self._caption(caption, drawing.notes)
        files = {".pdf": drawing.pdf, ".png": drawing.png, ".csv": frames.in_full(plotted)}
        usual = without_markup(says)
        self.study.keep(name, "figure", caption, files, timing, shown=show, usual_sentence=usual)
        self._figures[name] = [screen.picture(name, drawing.png), screen.captioned(caption)]
        if show:
            for bundle in self._figures[name]:
                screen.show(bundle)


def _metrics(names: Iterable[str]) -> Metrics:
    return {metric.name: metric for metric in map(named, dict.fromkeys(names))}


def _tuning_note(results: Results, shown: Metrics) -> str:
    if results.tuned_for_each and len(shown) > 1:
        return "A tuned method is tuned apart for each metric."
    return ""

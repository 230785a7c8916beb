"""The HTML page and the Markdown, read back as a browser and a Markdown renderer would read them."""

import json
import math
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from audioref_conformance.engine.errors import UsageError
from audioref_conformance.engine.figures import duration, number
from audioref_conformance.engine.registry import built_in_names, load_kind
from audioref_conformance.engine.results import Result, Run, SubjectReport
from audioref_conformance.report import terminal
from audioref_conformance.report.headlines import TABLES
from audioref_conformance.report.pages import load_results, render_html, render_markdown, results_from_run
from audioref_conformance.report.pages.evidence import LinearAxis
from audioref_conformance.report.pages.timing_charts import LogAxis


class Page(HTMLParser):
    """Builds an element tree, and insists that every tag is closed in order."""

    def __init__(self, text):
        super().__init__()
        self.open = [ElementTree.Element("root")]
        self.feed(text)
        (self.root,) = self.open

    def handle_starttag(self, tag, attributes):
        if tag not in ("meta", "wbr", "br"):
            self.open.append(ElementTree.SubElement(self.open[-1], tag, {k: v or "" for k, v in attributes}))

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        ElementTree.SubElement(self.open[-1], "data").text = data


def words(element):
    return " ".join("".join(element.itertext()).split())


def cells(element):
    return [[words(cell) for cell in row if cell.tag != "data"] for row in element.iter("tr")]


def html_of(results):
    return Page(render_html(results)).root


def markdown_of(results):
    return Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(render_markdown(results))).root


def result(name, status="pass", level="must", **fields):
    return {"id": f"sampler.{name}", "level": level, "status": status, **fields}


def run(*results, name="mine", kind="sampler", target="", **environment):
    subject = {"name": name, "kind": kind, "target": target, "results": list(results)}
    return {"schema": 1, "environment": {"torch": "2.9.1", "device": "cpu", **environment}, "subjects": [subject]}


def chart(*series, style="lines", text="t"):
    series = [{"label": f"{text}{position}", "x": x, "y": y} for position, (x, y) in enumerate(series)]
    return {"title": text, "x_label": f"{text} across", "y_label": f"{text} up", "style": style, "series": series}


def charted(*series, **options):
    return run(result("a", "fail", chart=chart(*series, **options)))


def timing(contender, role, median, case="small", group="search", **extra):
    stats = {"median": median, "q1": median * 0.9, "q3": median * 1.1}
    extra_info = {"schema": 1, "case": case, "contender": contender, "role": role, "device": "cpu", **extra}
    return {"name": f"test[{contender}]", "group": group, "stats": stats, "extra_info": extra_info}


def benchmarks(*rows, **machine):
    return {"machine_info": {"audioref": {"torch": "2.9.1", "threads": 2, **machine}}, "benchmarks": list(rows)}


@pytest.fixture
def load(tmp_path):
    def write_and_load(*files):
        paths = [tmp_path / f"{position}.json" for position in range(len(files))]
        for path, content in zip(paths, files, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return load_results(paths)

    return write_and_load


def test_a_failure_opens_to_its_example_harm_and_rerun_command():
    failure = Result("sampler.covers", "must", "fail", "item 2 is missing", "size=3", "audioref check t.py", "R.", "H.")
    subject = SubjectReport("mine", "sampler", results=[Result("sampler.range", "must", "pass"), failure])
    results = results_from_run(Run({"torch": "2.9.1"}, [subject]).to_json())
    page = html_of(results)
    (facts,) = page.iter("dl")
    assert dict(zip(map(words, facts.iter("dt")), map(words, facts.iter("dd")), strict=True)) == {
        "Ran on": "torch 2.9.1",
        "Example": "size=3",
        "Found": "item 2 is missing",
        "Rule": "R.",
        "Rerun": "audioref check t.py",
    }
    summary = "✗ FAIL Some of the data is left out of an epoch. H. mine · sampler.covers must"
    assert words(page.find(".//details/summary")) == summary
    matrix = page.find(".//table[@class='matrix']")
    assert cells(matrix) == [["Requirement", "mine"], ["covers must", "✗ FAIL"], ["range must", "✓ pass"]]
    assert matrix.find(".//a").get("href") == f"#{facts.get('id')}"
    assert "1 must failure. Checked 2/2 on 1 subject." in words(page)
    text = "example: size=3 found: item 2 is missing rerun: audioref check t.py"
    assert words(markdown_of(results).find(".//pre")) == text


def test_differences_come_first_with_versions_in_order(load):
    results = load(
        run(result("a"), result("b"), result("c", "fail", message="new"), torch="2.14.1"),
        run(result("a", "skipped", message="too old"), result("b"), result("c"), result("d"), torch="2.4.1"),
    )
    page = html_of(results)
    assert [words(title) for title in page.iter("h2")] == ["Differences", "Findings", "Requirements"]
    assert cells(page.find(".//section[@id='differences']")) == [
        ["Requirement and subject", "torch 2.4.1", "torch 2.14.1"],
        ["sampler.c mustmine", "✓ pass", "✗ FAIL"],
        ["sampler.a mustmine", "○ skiptoo old", "✓ pass"],
    ]
    assert ["d must", "✓ pass2.4.1"] in cells(page.find(".//table[@class='matrix']"))
    assert cells(markdown_of(results).findall("table")[1])[1] == ["sampler.c", "mine", "✓ pass", "✗ FAIL"]


def test_files_of_one_environment_share_a_column_and_no_result_hides_another(load):
    def labels(*files):
        return [row[0] for row in cells(markdown_of(load(*files)).find("table"))[1:]]

    passing, failing = run(result("a")), run(result("a", "fail"))
    assert labels(passing, run(result("a"), name="other")) == ["torch 2.9.1"]
    assert labels(passing, failing) == ["torch 2.9.1, 0.json", "torch 2.9.1, 1.json"]
    assert labels(passing, run(result("a"), device="cuda")) == ["torch 2.9.1, cpu", "torch 2.9.1, cuda"]
    assert labels(run(seed=1), run(seed=2)) == ["torch 2.9.1, seed 1", "torch 2.9.1, seed 2"]
    namesakes = load(run(result("a"), target="x.py"), run(result("a", "fail"), target="y.py"))
    assert cells(html_of(namesakes))[-2:] == [
        ["Requirement", "mine (x.py)", "mine (y.py)"],
        ["a must", "✓ pass", "✗ FAIL"],
    ]
    twice = load({**passing, "subjects": passing["subjects"] + failing["subjects"]})
    assert cells(html_of(twice))[-2] == ["Requirement", "mine", "mine #2"]


def test_findings_are_ordered_by_urgency_and_repeats_are_merged(load):
    def results(message):
        return (
            result("known", "known", known_reason="by design"),
            result("mended", known_reason="old bug"),
            result("hazard", "fail", "should"),
            result("bug", "fail", message=message),
            *(result(name, "error", message="bad adapter") for name in "xyz"),
        )

    page = html_of(load(run(*results("off by 1")), run(*results("off by 2"), torch="2.16.0")))
    findings = page.findall(".//section[@id='findings']/details")
    sections = ["Checks that couldn't run", "Wrong results and crashes", "Hazards", "Known failures"]
    assert [words(heading) for heading in page.findall(".//section[@id='findings']/h3")] == sections
    titles = ["bad adapter", "off by 1", "sampler.hazard", "A known failure now passes.", "sampler.known"]
    assert [words(finding.find(".//b")) for finding in findings] == titles
    assert [words(each) for each in findings[1].iter("dd")] == ["torch 2.9.1", "off by 1", "torch 2.16.0", "off by 2"]
    headline = (
        "3 errors, 1 must failure, 1 should failure, 1 unexpected pass, 1 known failure. Checked 4/7 on 1 subject."
    )
    assert headline in words(page)


def test_one_cause_is_one_finding_headed_by_its_first_failing_must(load):
    def hit(name, status, level="must", cause="site 1"):
        return result(name, status, level, cause=cause, message=f"raised {name}", harm=f"harm of {name}")

    shared = hit("a", "fail", "should"), hit("b", "error"), hit("c", "fail"), hit("d", "fail"), hit("e", "skipped")
    no_must = hit("f", "skipped", cause="2"), hit("g", "fail", "should", "2"), hit("h", "error", cause="2")
    results = load(run(*shared, *no_must, hit("i", "skipped", cause="3")), run(hit("a", "fail"), name="other"))
    page = html_of(results)
    for document in (page, markdown_of(results)):
        assert re.findall(r"harm of (\w)", words(document)) == ["a"]
        assert words(document).count("Training stops when") == 2
        assert re.findall(r"Also blocks: ((?:sampler\.\w(?:, )?)+)", words(document)) == [
            "sampler.a, sampler.b, sampler.d, sampler.e",
            "sampler.f, sampler.h",
        ]
    links = {words(row[1])[0]: row.find(".//a") for row in page.findall(".//table[@class='matrix']/tr")}
    assert [links[name].get("href")[-1] for name in "abcdefgh"] == list("11111333")
    assert links["i"] is None
    assert set(re.findall(r"raised (\w)", words(page))) == set("cagi")


def test_an_unsynchronised_codebook_is_one_card_with_its_numbers_inside(load, capsys):
    def subject(kind, *names):
        failure = {"level": "must", "status": "fail", "harm": "They train apart."}
        results = [{"id": f"{kind}.{name}", "message": f"{kind} {name} is -0.05", **failure} for name in names]
        return {"name": f"my_{kind}", "kind": kind, "results": results}

    subjects = [
        subject("quantizer", "uneven_ranks", "ranks_agree", "ranks_match_joined_batch"),
        subject("residual_quantizer", "ranks_agree", "uneven_ranks"),
    ]
    results, headline = load({**run(), "subjects": subjects}), "The ranks end up with different codebooks."
    for document in (html_of(results), markdown_of(results)):
        (card,) = (each for each in document.iter("details") if "-0.05" in words(each))
        summary = words(card.find("summary"))
        assert summary.index(headline) < summary.index("They train apart.")
        assert (summary.count("-0.05"), words(card).count("-0.05")) == (0, 5)
    terminal.print_run(results.runs[0][1], verbose=False)
    text = capsys.readouterr().out
    assert text.startswith(
        f"Wrong results and crashes\n\n{headline}\n  They train apart.\n  FAIL  quantizer.ranks_agree"
    )
    assert (text.count("They train apart."), text.count("-0.05")) == (1, 5)


def test_silent_wrong_results_lead_and_no_hazard_or_crash_stands_for_one(load):
    def titles(*files):
        return [words(each) for each in html_of(load(*files)).findall(".//section[@id='findings']/details/summary/b")]

    crash = result("disjoint", "fail", message="raised KeyError: 3\n  at t.py:1", cause="x")
    hazard, wrong = result("reshuffles", "fail", "should"), result("decorrelates", "fail")
    assert titles(run(hazard, crash, wrong, result("covers", "fail"))) == [
        "Items keep nearly the same place from one epoch to the next.",
        "Some of the data is left out of an epoch.",
        "It raises KeyError.",
        "A later epoch repeats the order of an earlier one.",
    ]
    assert titles(run(result("own", "fail", message="x is 3", headline="It is too loud."))) == ["It is too loud."]
    assert len(titles(run(wrong), run(wrong, name="other"))) == 2
    assert len(titles(run(*(result(name, "fail", hint="passes with tail='drop'") for name in "abc")))) == 1


def test_the_headlines_name_requirements_that_exist():
    names = {kind: {id_.partition(".")[2] for id_ in load_kind(kind).requirements} for kind in built_in_names()}
    names["shared"] = set().union(*names.values())
    for kind, table in TABLES.headlines.items():
        assert table.keys() <= names[kind]
    for kind, table in TABLES.explains.items():
        assert set(table).union(*table.values()) <= names[kind]


def test_a_cause_is_matched_across_environments_by_its_finding_and_not_by_its_label(load):
    def crashed(torch, cause, *blocked):
        return run(*(result(name, "fail", message="boom", cause=cause) for name in ("a", *blocked)), torch=torch)

    (facts,) = html_of(load(crashed("2.4", "x", "b"), crashed("2.5", "y", "b"), crashed("2.6", "x", "c"))).iter("dl")
    expected = ["torch 2.4; torch 2.5", "boom", "sampler.b", "torch 2.6", "boom", "sampler.c"]
    assert [words(each) for each in facts.iter("dd")] == expected


def test_every_hint_shows_without_opening_anything(load):
    results = load(
        run(
            result("a", "fail", hint="passes with cosine", cause="x"),
            result("b", "fail", hint="passes with cosine", cause="x"),
            result("c", "fail", hint="passes with tail", cause="x"),
            result("d", "not_applicable", hint="declare it"),
            result("e", "pass", hint="declare it"),
            result("f", "error", hint="try a layout"),
        ),
        run(result("d", "not_applicable", hint="declare it"), name="other"),
    )
    page, markdown = html_of(results), markdown_of(results)
    assert [words(each) for each in page.findall(".//section[@id='hints']/ul/li")] == [
        "mine: passes with tail sampler.c",
        "mine: declare it sampler.d, sampler.e",
        "mine: try a layout sampler.f",
        "other: declare it sampler.d",
    ]
    assert words(markdown.findall("ul/li")[1]) == "Subject mine: declare it (sampler.d, sampler.e)"
    for document in (page, markdown):
        assert words(document).count("passes with cosine") == 1
        assert any("Hint: passes with cosine" in words(each) for each in document.iter("summary"))


def drawn(page):
    """The chart's series, each as its lines and its markers, in the units that its axes' labels give."""
    (svg,) = page.findall(".//figure/svg")
    ticks = [text for text in svg.findall("text") if re.fullmatch(r"[-\d.]+", words(text))]

    def scale(axis, ticks):
        (start, low), *_, (end, high) = ((float(tick.get(axis)), float(words(tick))) for tick in ticks)
        return lambda pixel: round(low + (float(pixel) - start) / (end - start) * (high - low), 1)

    x = scale("x", [tick for tick in ticks if not tick.get("class")])
    y = scale("y", [tick for tick in ticks if tick.get("class")])

    def points(text):
        return [(x(a), y(b)) for a, b in re.findall(r"([\d.]+)[, ]([\d.]+)", text)]

    return [
        (
            [points(line.get("points")) for line in series.iter("polyline")],
            [points(marker.get("transform"))[0] for marker in series.iter("path")],
        )
        for series in svg.findall("g")
    ]


def test_a_chart_puts_values_where_its_axes_say_and_leaves_gaps_open(load):
    page = html_of(load(charted(([0, 1, 2, 3], [-2, 4.5, None, 1]), ([0, 1], [None, None]))))
    assert drawn(page) == [([[(0, -2), (1, 4.5)], [(3, 1)]], [(0, -2), (1, 4.5), (3, 1)]), ([], [])]
    assert [words(each) for each in page.findall(".//figure/ul/li")] == ["t0", "t1 (no values)"]
    assert "t across t up" in words(page.find(".//figure/svg"))
    assert drawn(html_of(results_from_run(charted(((7,), [np.float64(0.5)]), style="points")))) == [([], [(7, 0.5)])]
    ((_, markers),) = drawn(
        html_of(load(charted(([n / 10 for n in range(40)], [0] * 17 + [None, 1, None] + [0] * 20))))
    )
    assert (1.8, 1) in markers


def test_series_that_coincide_all_show(load):
    svg = html_of(load(charted(*[([0, 1], [3, 3])] * 8))).find(".//figure/svg")
    widths = [float(line.get("stroke-width")) for line in svg.iter("polyline")]
    markers = [series.find("path") for series in svg.findall("g")]
    sizes = [float(re.search(r"scale\((.*)\)", marker.get("transform"))[1]) for marker in markers]
    assert widths == sorted(set(widths), reverse=True)
    assert sizes == sorted(set(sizes), reverse=True)
    assert len({marker.get("d") for marker in markers}) == 8


@pytest.mark.parametrize(
    "values",
    [[], [0], [3], [0.1], [1e300], [0, 1], [0, 5e-324], [1, 1 + 2**-52], [-sys.float_info.max, sys.float_info.max]],
    ids=str,
)
def test_a_linear_axis_holds_any_finite_values_between_distinct_labels(values):
    axis = LinearAxis(values)
    assert all(0 < axis.share(value) < 1 for value in values)
    assert 2 <= len(set(axis.labels)) == len(axis.ticks) <= 6


def test_what_was_not_checked_is_never_shown_as_passed(load):
    results = load(run(result("a", "skipped", message="needs real GPUs"), result("b", "not_applicable")))
    page = html_of(results)
    assert "Nothing was checked. Checked 0/2" in words(page)
    assert "○ skip mine needs real GPUs" in words(page)
    assert "pass" not in words(page.find(".//details")) + words(markdown_of(results))


def test_a_pass_names_its_tier(load):
    results = load(run(result("a", tier="CPU replicas", message="skipped real CUDA")))
    assert "✓ passCPU replicas" in words(html_of(results))
    assert "skipped real CUDA" in words(html_of(results))
    assert "Passed on: CPU replicas." in render_markdown(results)


def test_ratios_are_to_the_reference_of_the_same_case(load):
    results = load(
        benchmarks(
            timing("matmul", "limit", 0.001),
            timing("faiss", "peer", 0.008, figures={"wrong (%)": 12.345}),
            timing("audioref", "reference", 0.002, figures={"wrong (%)": 0.0}),
            timing("audioref", "reference", 1.5, case="large"),
            gpu=["H100", "H100"],
        )
    )
    assert "Measured on: torch 2.9.1, 2 threads, 2 × H100." in render_markdown(results)
    assert cells(markdown_of(results)) == [
        ["Case", "Contender", "Time", "÷ reference", "wrong (%)"],
        ["small", "audioref", "2 ms ±10%", "1×", "0"],
        ["", "faiss", "8 ms ±10%", "4×", "12.3"],
        ["", "matmul (limit)", "1 ms ±10%", "0.500×", ""],
        ["large", "audioref", "1.50 s ±10%", "", ""],
    ]
    strips = html_of(results).findall(".//td/svg[@role='img']")
    assert words(strips[1]) == "4×, from 3.27× to 4.89×"
    reference, peer, limit = (float(strip.find("g/svg").get("x")[:-1]) for strip in strips)
    assert float(strips[0].find("line[@class='one']").get("x1")[:-1]) == reference
    assert peer - reference == pytest.approx(2 * (reference - limit), abs=0.3)
    assert len({ElementTree.tostring(strip.find("g/svg")[0]) for strip in strips}) == 3


def test_growth_is_drawn_on_log_axes_with_one_chart_for_each_family_of_cases(load):
    rows = [
        timing("audioref", "reference", size * width / 1e6, f"N={size:,} D={width}", size=size, size_label="rows")
        for width in (8, 100)
        for size in (100, 10_000, 1000)
    ]
    figures = list(html_of(load(benchmarks(*rows))).iter("figure"))
    assert [words(each.find("figcaption")) for each in figures] == ["Time by rows: N=… D=8", "Time by rows: N=… D=100"]
    first, middle, last = (
        complex(*map(float, p.split(","))) for p in figures[0].find(".//polyline").get("points").split()
    )
    assert middle == pytest.approx((first + last) / 2, abs=0.2)
    assert (last - first).real > 0 > (last - first).imag


def test_a_file_from_pytest_benchmark_itself_is_compared_with_its_fastest_row(tmp_path):
    pytest.importorskip("pytest_benchmark")
    (tmp_path / "test_sums.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('n', [10, 20])\n"
        "def test_sum(benchmark, n):\n"
        "    benchmark.extra_info['items'] = n\n"
        "    benchmark.pedantic(sum, [range(n)], rounds=3, iterations=10)\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "no:xdist", "--benchmark-json=out.json"]
    # pytest-benchmark times nothing if it takes itself for an xdist worker.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_XDIST")}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, capture_output=True)
    results = load_results([tmp_path / "out.json"])
    heading, *rows = cells(markdown_of(results))
    assert heading == ["Contender", "Time", "÷ fastest", "items"]
    assert [(row[0], row[3]) for row in rows] == [("test_sum[10]", "10"), ("test_sum[20]", "20")]
    assert "test_sum[20]" in words(html_of(results))


def test_empty_runs_and_times_of_zero_render(load):
    zero = timing("a", "reference", 0, size=0), timing("b", "peer", 1, size=1, figures={"x": float("nan"), "y": [1]})
    results = load({**run(), "subjects": []}, benchmarks(), benchmarks(*zero))
    for page in (html_of(results), markdown_of(results)):
        assert "No benchmark was timed." in words(page)
        assert "0 ns" in words(page)


HOSTILE = [
    '</pre></code></summary><script>alert(1)</script><img src=x onerror="y">" onload="z',
    "a | b \\| c \\\n\n# title\n```\n[link](http://example.invalid) ![i](x) *bold* _it_ ~~s~~ &amp; <b>",
    "`` ` @someone #12 :smile: www.example.invalid $x$",
    "\x1b[31m\x00\ud800",
]


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
@pytest.mark.parametrize("read", [html_of, markdown_of])
def test_text_from_a_file_never_changes_the_structure(load, text, read):
    def results(word):
        fields = dict.fromkeys(["id", "message", "example", "rerun", "rule", "harm", "tier", "hint", "cause"], word)
        fields["chart"] = chart(([0, 1], [0, 1]), text=word)
        others = [result("k", "known", known_reason=word), result("p", tier=word, message=word, hint=word)]
        others.append(result(word, "skipped", cause=word))
        runs = [
            run({**result("a", status), **fields}, *others, name=word, kind=word, torch=word + status, **{word: word})
            for status in ("fail", "skipped")
        ]
        extra = {"group": word, "device": word, "size_label": word, "figures": {word: word}}
        rows = [timing(word, "subject", size, f"{word}{size}", size=size, **extra) for size in (1, 2)]
        return load(*runs, benchmarks(*rows, cpu=word, gpu=[word]))

    def structure(page):
        return [(each.tag, sorted(each.attrib)) for each in page.iter() if each.tag not in ("data", "code")]

    page = read(results(text))
    assert structure(page) == structure(read(results("plain")))
    shown = " ".join(text.split()) if text.isprintable() or "\n" in text else r"\x1b[31m\x00\ud800"
    assert any(shown in cell for row in cells(page) for cell in row)
    (render_html(results(text)) + render_markdown(results(text))).encode()


def test_markdown_puts_mentions_and_addresses_in_code(load):
    text = render_markdown(load(*(run(result("a"), name=name) for name in ("@team", "www.a.b", "#1", "plain_name"))))
    assert "| `@team` | `www.a.b` | `#1` | plain_name |" in text


def test_a_large_report_is_self_contained_and_fits_a_pull_request(load):
    def subject(number):
        results = [
            result(f"r{i}", "fail" if i % 5 == 0 else "pass", message="x" * 2000 * (i % 5 == 0)) for i in range(15)
        ]
        return {"name": f"subject_{number}", "kind": f"kind{number % 16}", "results": results}

    results = load(*({**run(torch=f"2.{minor}"), "subjects": list(map(subject, range(40)))} for minor in range(4)))
    markdown, page = render_markdown(results), html_of(results)
    assert len(markdown) < 65_536
    assert markdown.count("found: ") + int(re.search(r"has (\d+) more findings", markdown)[1]) == 120
    assert len(list(page.iter("dl"))) == 120
    assert "Passed on every subject: 12 more requirements" in words(page)
    assert {link.get("href")[1:] for link in page.iter("a")} <= {each.get("id") for each in page.iter()}
    assert not re.search(r"<script|<link|src=|url\(|@import|https?:", render_html(results))


def test_unknown_fields_and_what_python_writes_outside_strict_json_are_tolerated(load):
    deep = json.loads("[" * 500 + "]" * 500)
    file = run(result("a", "fail", message="né", later=deep), later=deep)
    file["subjects"][0]["traits"] = {"limit": math.inf}
    texts = {
        render_markdown(load(json.dumps(file | {"later": math.nan}, ensure_ascii=False).encode(encoding)))
        for encoding in ("utf-8", "utf-8-sig", "utf-16")
    }
    assert len(texts) == 1
    assert "found: né" in texts.pop()
    assert "later [[[[[[[...]]]]]]]" in words(html_of(load(file)))


AT_RESULT, AT_ROW = "is malformed at $.subjects[0].results[0]", "is malformed at $.benchmarks[0]"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b" ", "is empty"),
        (json.dumps(run()).encode()[:-9], "is truncated or malformed JSON"),
        (b"[" * 100_000, "is nested too deeply"),
        (b"<testsuites/>", "is not JSON"),
        (b"\x89PNG\xff", "is not JSON"),
        ([], "holds neither"),
        ({"schema": 7, "runs": []}, "holds neither"),
        ({"context": {}, "benchmarks": []}, "holds neither"),
        ({"schema": 2, "environment": {}}, "has schema 2, and this audioref reads up to 1"),
        (benchmarks(timing("a", "peer", 1, schema=3)), "has schema 3"),
        ({**run(), "schema": "1"}, "is malformed at $.schema: Expected `int`, got `str`"),
        ({**run(), "schema": 0}, "is malformed at $.schema: Expected `int` >= 1"),
        ({**run(), "subjects": {}}, "is malformed at $.subjects: Expected `array`, got `object`"),
        ({"schema": 1, "subjects": []}, "is malformed at $: Object missing required field `environment`"),
        (
            {**run(), "subjects": [{"name": "a", "kind": "b"}]},
            "is malformed at $.subjects[0]: Object missing required field `results`",
        ),
        (run(3), f"{AT_RESULT}: Expected `object`, got `int`"),
        (run(result("a", "passed")), f"{AT_RESULT}.status: Invalid enum value 'passed'"),
        (run(result("a", "\ud800")), "is malformed at $: 'utf-8' codec can't encode"),
        (run(result("a", message=4)), f"{AT_RESULT}.message: Expected `str`, got `int`"),
        (run(result("a", hint=["x"])), f"{AT_RESULT}.hint: Expected `str`, got `array`"),
        (run(result("a"), result("a")), "is malformed at $.subjects[0]: subject 'mine' has two results for one"),
        (charted(([1, 2], [1])), f"{AT_RESULT}.chart.series[0]: x has 2 values and y has 1"),
        (charted(([1, 2], [1, math.nan])), f"{AT_RESULT}.chart.series[0]: point 1 is (2.0, nan): numbers must be"),
        (charted(([10**400], [1])), f"{AT_RESULT}.chart.series[0]: point 0 is (inf, 1.0)"),
        (charted(([None], [1])), f"{AT_RESULT}.chart.series[0].x[0]: Expected `float`, got `null`"),
        (charted(([0] * 401, [0] * 401)), f"{AT_RESULT}.chart.series[0].x: Expected `array` of length <= 400"),
        (charted(*[([0], [0])] * 9), f"{AT_RESULT}.chart.series: Expected `array` of length <= 8"),
        (charted(style="pie"), f"{AT_RESULT}.chart.style: Invalid enum value 'pie'"),
        (benchmarks(timing("a", "peer", -1)), f"{AT_ROW}.stats.median: Expected `float` >= 0"),
        (benchmarks(timing("a", "peer", math.nan)), f"{AT_ROW}.stats.median: Expected `float` >= 0"),
        (benchmarks(timing("a", "peer", 1e200)), f"{AT_ROW}.stats.median: Expected `float` <= 1e+100"),
        (benchmarks(timing("a", "boss", 1)), f"{AT_ROW}.extra_info.role: Invalid enum value 'boss'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(load, content, message):
    with pytest.raises(UsageError, match=re.escape(f"1.json {message}")):
        load(run(), content)


def test_a_path_that_is_no_file_is_refused_by_name(tmp_path):
    for path in (tmp_path / "absent.json", tmp_path):
        with pytest.raises(UsageError, match=re.escape(f"can't read {path}: ")):
            load_results([path])
    with pytest.raises(UsageError, match="nothing to report"):
        load_results([])


def test_numbers_have_three_digits_and_axes_a_few_round_ticks():
    assert [number(x) for x in (0, 2, 0.04567, 99.94, 1234.5, 3e-7)] == [
        "0",
        "2",
        "0.0457",
        "99.9",
        "1,234",
        "3.00e-07",
    ]
    assert [duration(x) for x in (4.2e-8, 1.234e-5, 0.9996e-3, 75)] == ["42 ns", "12.3 µs", "1 ms", "75 s"]
    assert LogAxis([0.5, 2]).ticks() == [0.5, 1, 2]
    assert LogAxis([1e-3, 1e6]).ticks() == [0.01, 1, 100, 1e4, 1e6]


def test_rendering_imports_no_torch():
    code = "import sys, audioref_conformance.report.pages; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0

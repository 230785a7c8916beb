"""Results as JUnit XML, for CI servers."""

from xml.etree import ElementTree

from audioref_conformance.engine.results import Result, Run
from audioref_conformance.report.wording import describe_result, printable


def render_junit(run: Run, strict: bool, strict_known: bool = False) -> str:
    """A suite for each subject. A failure that doesn't fail the run is shown as skipped, as pytest shows an xfail."""
    root = ElementTree.Element("testsuites", name="audioref")
    for subject in run.subjects:
        name = printable(subject.name)
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        for result in subject.results:
            case = ElementTree.SubElement(suite, "testcase", classname=name, name=result.id, time=str(result.seconds))
            if tag := "failure" if strict_known and result.unexpected_pass else _tag(result, strict):
                status = f"{result.level} failed" if result.status == "fail" else result.status
                child = ElementTree.SubElement(case, tag, type=status, message=printable(result.finding))
                child.text = describe_result(subject.name, result)
            elif result.message:
                ElementTree.SubElement(case, "system-out").text = printable(result.message)
    for element in (root, *root):
        for total, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            element.set(total, str(len(element.findall(f".//{tag}"))))
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _tag(result: Result, strict: bool) -> str:
    if result.breaks_run(strict):
        return "failure"
    return {"pass": "", "error": "error"}.get(result.status, "skipped")

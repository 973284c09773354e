"""The manual names all that the product has, and its links lead somewhere."""

import ast
import re
from dataclasses import fields

import pytest
from typer.main import get_command

from strop.cli.main import app
from strop.server.app import create_app
from strop.server.dashboard.routes import PAGES as DASHBOARD_PAGES
from strop_schemas.run_model import RunModel
from strop_streams.settings import Settings
from strop_streams.store import open_store
from tests.docs.generate import GENERATED
from tests.docs.pages import DOCS, PAGES, ROOT, links, named, sections
from tests.fixtures.make_store import FIXTURES, read_export

REFERENCE = sections(DOCS / "reference.md")


def _section(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return sections(target)[anchor] if anchor else target.read_text("utf-8")


def _indexed(section):
    """Each name in a table of the reference, with the text that its own link, or else its row's, leads to."""
    found = {}
    for about, names in re.findall(r"(?m)^\| (.+) \| (.+) \|$", section.split("\n###")[0]):
        for name, link in re.findall(r"`(\w+)`(?:\]\((\S+?)\))?", names):
            found[name] = _section(DOCS / "reference.md", link or re.search(r"\((\S+)\)", about)[1])
    return found


def _nodes_in(*folders):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def _strings(nodes):
    return {node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)}


@pytest.mark.parametrize("page", GENERATED, ids=lambda page: page.name)
def test_a_generated_page_is_in_step(page):
    assert page.read_text("utf-8") == GENERATED[page](), "run `python -m tests.docs.generate`"


def test_links_and_anchors_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if "://" not in link and not (target.exists() and (not anchor or anchor in sections(target))):
                broken.append(f"{page.name}: {link}")
    assert not broken


def test_commands_and_options_named_in_the_text_exist():
    root, wrong = get_command(app), []
    for page in PAGES:
        for line in re.findall(r"`strop ([a-z][^`|]*)", page.read_text("utf-8")):
            command, words = root, line.split()
            while words and hasattr(command, "commands") and words[0].isalpha() and words[0].islower():
                command = command.commands.get(words.pop(0))
            parameters = command.get_params(command.context_class(command)) if command else []
            options = {name for it in parameters for name in it.opts + it.secondary_opts}
            if not command or set(re.findall(r"--[a-z-]+", line)) - options:
                wrong.append(f"{page.name}: strop {line}")
    assert not wrong


def test_files_named_in_the_text_exist():
    folders = ("benchmarks/", "examples/", "infra/", "processors/", "schemas/", "streams/", "strop/", "tests/")
    paths = {name for page in PAGES for name in named(page.read_text("utf-8")) if name.startswith(folders)}
    assert {path for path in paths if not (ROOT / path).exists()} == {"processors/strop_processors/appetite/"}


def test_every_field_of_a_run_is_documented():
    assert RunModel.model_fields.keys() - named(sections(DOCS / "wire-format.md")["a-run"]) == {"type"}


def test_every_view_and_column_is_documented(strop):
    documented = _indexed(REFERENCE["views"])
    assert documented.keys() == {path.stem for path in (ROOT / "streams/strop_streams/sql/views").glob("*.sql")}
    columns = strop.sql("SELECT table, name FROM system.columns WHERE database = currentDatabase()")
    assert documented.keys() <= {column["table"] for column in columns}
    missing = []
    for view, text in documented.items():
        # `recent_…` stands for each measure with that prefix.
        names = {prefix + name for name in named(text) for prefix in ("", *re.findall(r"`(\w+_)…`", text))}
        wanted = {view} | {column["name"] for column in columns if column["table"] == view}
        missing += [f"{view}.{name}" for name in sorted(wanted - names)]
    assert not missing


def test_every_decision_kind_is_documented():
    documented, nodes = _indexed(REFERENCE["decision-kinds"]), _nodes_in("processors", "schemas")
    assert not [kind for kind, text in documented.items() if kind not in named(text)]
    assert not documented.keys() - _strings(nodes)
    # Some kinds reach `decide` through a variable, so the fixtures' decisions count too.
    calls = [it for it in nodes if isinstance(it, ast.Call) and ast.unparse(it.func).endswith("decide")]
    kinds = _strings(call.args[0] for call in calls if call.args)
    kinds |= {decision.kind for store in FIXTURES.glob("store-*") for decision in read_export(store)[1]}
    assert not kinds - documented.keys()


def test_every_environment_variable_is_documented():
    variables = {f"STROP_{field.name.upper()}" for field in fields(Settings)}
    variables |= {
        text for text in _strings(_nodes_in("strop", "streams", "schemas")) if re.fullmatch(r"STROP_[A-Z_]+", text)
    }
    assert {name for name in named(REFERENCE["environment-variables"]) if name.startswith("STROP_")} == variables


def test_every_route_is_documented():
    with open_store() as store:
        routes = create_app(store, True).openapi()["paths"].keys()
    for pages, paths in (
        (("http.md", "api.md", "openfeature.md"), routes),
        (("dashboard.md",), DASHBOARD_PAGES.keys()),
    ):
        text = "".join((DOCS / page).read_text("utf-8") for page in pages)
        documented = set(re.findall(r"/[\w/]*", " ".join(re.findall(r"(?m)^\| (.+?) \|", text))))
        assert not {path.replace("{slot}", "SLOT") for path in paths} - documented

"""--html in a real browser, --markdown through a real parser, --redact, and the exported trace."""

import collections
import itertools
import json
import re
import shlex
import shutil

import pytest
from markdown_it import MarkdownIt
from support import CASES, JOBS, RECORDINGS, ROOT, WARM_TWO_RANKS, paceline, record, report_of

PAIR = RECORDINGS / "version-1" / "pair"
TROUBLED = RECORDINGS / "version-1-with-status"
PROBE = RECORDINGS / "probe-version-1"
WATCH = RECORDINGS / "watch-version-1"
HOSTILE = "<img src=x onerror=alert(1)>*b*_[l](u)|```\"'&amp;$(id)"
RANKS, STEP, SCALING = "Where each rank's step goes", "Step time over the run", "Scaling"
WATERFALL, TIMELINE, LINKS = "From one run's step to the other's", "One step across ranks", "Link matrix"
COMMANDS = {
    "recordings": (("compare", PAIR.parent / "alone", PAIR), {RANKS, STEP, SCALING, WATERFALL, TIMELINE}),
    "episodes": (("diagnose", TROUBLED), {"checkpoint-stall", "The run over time", "Where the run went"}),
    "logs": (("diagnose", ROOT / "examples" / "slow-network"), {STEP, SCALING}),
    "traces": (("compare", *sorted((ROOT / "tests" / "traces").iterdir())), {RANKS, WATERFALL, TIMELINE}),
    "probe": (("diagnose", PROBE), {LINKS, "Hosts", "To set on every host"}),
    "hang": (("diagnose", WATCH), {"stuck-rank", "Where each rank stands"}),
    "predict": (("predict", "--params", "22M", "--step", "0.4s", "--link", "1gbit"), {SCALING}),
}


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright  # --fast runs without it.

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium") or pytest.fail("needs chromium"))


def opened(browser, file, width=1280, scheme="light"):
    page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
    events = []
    page.on("request", lambda request: events.append(request.url))
    page.on("console", lambda message: events.append(message.text))
    page.goto(file.as_uri())
    assert events == [file.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


def luminance(page, selector, style):
    colour = page.evaluate(f"getComputedStyle(document.querySelector('{selector}')).{style}")
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


def markdown_tokens(*arguments, **options):
    text = paceline(*arguments, "--markdown", **options).stdout.decode()
    blocks = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text)
    return [token for block in blocks for token in block.children or [block]]


@pytest.mark.parametrize("name", COMMANDS)
def test_the_page_has_its_verdict_and_pictures_on_any_screen(name, browser, tmp_path):
    arguments, sections = COMMANDS[name]
    report = report_of(*arguments, "--html", tmp_path / "page.html")
    for width, scheme in ((1280, "light"), (360, "dark")):
        page = opened(browser, tmp_path / "page.html", width, scheme)
        assert page.inner_text("h1") == report["summary"]
        assert sections <= set(page.locator("h2").all_inner_texts())
        ink, paper = luminance(page, "h1", "color"), luminance(page, "body", "backgroundColor")
        assert (ink - paper if scheme == "dark" else paper - ink) > 150
        assert not re.search(r"\b(nan|inf)\b", page.content())


def test_bars_are_as_long_as_their_figures(browser, tmp_path):
    rank = report_of("diagnose", PAIR, "--html", tmp_path / "page.html")["runs"][0]["ranks"][0]
    track = opened(browser, tmp_path / "page.html").locator(".track:has([title^=communication])").first
    share = track.locator("[title^=communication]").bounding_box()["width"] / track.bounding_box()["width"]
    assert share == pytest.approx(rank["communication_seconds"] / rank["step_seconds"], abs=0.01)


def test_each_episode_is_drawn_at_its_time(browser, tmp_path):
    spent = report_of("diagnose", TROUBLED, "--html", tmp_path / "page.html")["runs"][0]["time"]
    track = opened(browser, tmp_path / "page.html").locator(".track").first
    saves = sorted((bar.bounding_box() for bar in track.locator("[title^=checkpoint]").all()), key=lambda box: box["x"])
    whole = track.bounding_box()["width"] / sum(spent.values())
    assert sum(box["width"] for box in saves) == pytest.approx(whole * spent["checkpoint_seconds"], rel=0.02)
    assert len(saves) == 3 and saves[2]["x"] - saves[1]["x"] == pytest.approx(saves[1]["x"] - saves[0]["x"], rel=0.1)


def test_1024_ranks_make_a_small_page(browser, tmp_path):
    text = next(PAIR.glob("host1*")).read_text().replace("group_size=2", "group_size=1024")
    for rank in range(1024):
        own = text.replace("\trank=1", f"\trank={rank}").replace("host1", f"host{rank // 8}")
        (tmp_path / f"{rank}.paceline").write_text(own.replace("process=", f"process={rank}-"))
    assert len(report_of("diagnose", tmp_path, "--html", tmp_path / "page.html")["runs"][0]["ranks"]) == 1024
    assert (tmp_path / "page.html").stat().st_size < 2_000_000
    assert opened(browser, tmp_path / "page.html", 360).locator("path.area").count() >= 4


@pytest.fixture
def hostile(tmp_path):
    """A probe and a recording, with markup for a host, an interface and the files' names."""
    (tmp_path / HOSTILE).mkdir()
    for path in (*PROBE.iterdir(), *PAIR.iterdir(), *WATCH.iterdir()):
        text = path.read_text().replace("host1", HOSTILE).replace("eth0", HOSTILE).replace("go_wrong", HOSTILE)
        (tmp_path / HOSTILE / path.name).write_text(text)
    return tmp_path


def test_text_stays_text_in_the_page(hostile, browser):
    report_of("diagnose", HOSTILE, "--html", "page.html", cwd=hostile)
    page = opened(browser, hostile / "page.html")
    assert page.locator("img, script, a").count() == 0
    assert HOSTILE in page.inner_text(".matrix") and HOSTILE in page.locator("cite").first.inner_text()


def test_text_stays_text_in_markdown(hostile):
    tokens = markdown_tokens("diagnose", HOSTILE, cwd=hostile)
    assert not [token.type for token in tokens if re.match("html|link|image|em_|strong|s_", token.type)]
    assert HOSTILE in [token.content for token in tokens if token.type == "text"], "a whole cell"


def test_text_stays_text_in_a_command(hostile):
    shown = paceline("diagnose", HOSTILE, cwd=hostile).stdout.decode().replace("\\\n", " ")
    fenced = "".join(t.content for t in markdown_tokens("diagnose", HOSTILE, cwd=hostile) if t.type == "fence")
    for text in (shown, fenced):
        exports = [shlex.split(line) for line in text.splitlines() if line.strip().startswith("export ")]
        assert exports and all(words == ["export", f"GLOO_SOCKET_IFNAME={HOSTILE}"] for words in exports)


@pytest.mark.parametrize("name", COMMANDS)
def test_markdown_opens_with_the_verdict(name):
    arguments = COMMANDS[name][0]
    heading, text, *_ = markdown_tokens(*arguments)
    assert (heading.tag, text.content) == ("h2", report_of(*arguments)["summary"])


@pytest.mark.parametrize("form", [(), ("--json",), ("--markdown",)])
def test_redact_leaves_nothing_private_in_any_form(form, tmp_path):
    folder = tmp_path / "secret project"
    folder.mkdir()
    for path in (*PROBE.iterdir(), *PAIR.iterdir(), *WATCH.iterdir()):
        text = path.read_text().replace("host0", "zeus").replace("host1", "hera").replace("/srv/job", "/home/alice/x")
        (folder / path.name.replace("host0", "zeus")).write_text(text)
    shown = paceline("diagnose", folder, "--redact", "--html", tmp_path / "page.html", *form).stdout.decode()
    for text in (shown, (tmp_path / "page.html").read_text()):
        assert not re.findall(r"zeus|hera|alice|secret|10\.77\.|/tmp|/opt", text)
        assert "stalling.py:28" in text and "host-2" in text


def test_redact_is_consistent_and_changes_no_figure():
    plain, hidden = report_of("diagnose", PROBE), report_of("diagnose", PROBE, "--redact")
    names = {a["name"]: b["name"] for a, b in zip(plain["hosts"], hidden["hosts"], strict=True)}
    assert len(set(names.values())) == 2
    assert [{**x, "from": names[x["from"]], "to": names[x["to"]]} for x in plain["links"]] == hidden["links"]


def test_redact_on_every_case_of_logs():
    private = re.compile(r"\b(?:10\.\d+|192\.168(?!\.122))\.\d+\.\d+|/home/\w|(?<!-\d)(?<!-\d\d):\d+:\d+ \[\d")
    for case in (CASES / "logs").iterdir():
        assert not private.findall(json.dumps(report_of("diagnose", case / "input", "--redact"))), case


def test_redact_keeps_versions_and_hides_what_options_and_columns_name(tmp_path):
    for side, version, seconds in (("a", "8.9.1.26", 1), ("b", "8.9.2.26", 2)):
        command = f"torchrun train.py --user {side}lice --data '/mnt/big plan {side}'\n"
        packages = f"[pip3] torch==2.1.0\n[pip3] nvidia-cudnn-cu12=={version}\n"
        (tmp_path / side).write_text(command + packages + "".join(f"step={i} time={seconds}s\n" for i in range(9)))
    shown = json.dumps(report_of("compare", tmp_path / "a", tmp_path / "b", "--redact"))
    assert re.findall(r"lice|plan|8\.9\.[\d.]+", shown) == ["8.9.1.26", "8.9.2.26"]
    table = b"Server,GPUs,Epoch time (min)\nacme-dgx01,1,30\nzeus,4,24\n"
    assert not re.findall("acme|zeus", json.dumps(report_of("diagnose", "-", "--redact", input=table)))


def test_a_forgotten_file_name_does_not_swallow_redact(tmp_path):
    done = paceline("diagnose", PAIR, "--html", "--redact", cwd=tmp_path)
    assert (done.returncode, done.stdout, list(tmp_path.iterdir())) == (2, b"", [])
    assert b"--html: needs a file's name" in done.stderr


def test_the_export_to_a_dash_is_printed(tmp_path):
    assert paceline("export", PAIR, "--out", "-", cwd=tmp_path).stdout == paceline("export", PAIR).stdout != b""


@pytest.mark.needs_torch
def test_run_writes_a_page_and_markdown(tmp_path):
    done, _ = record(tmp_path, *WARM_TWO_RANKS, JOBS / "plain.py", flags=("--html", "page.html", "--markdown"))
    assert "\n### Where a step goes" in done.stderr and TIMELINE in (tmp_path / "page.html").read_text()


def test_a_page_replaces_only_a_page(tmp_path):
    log = tmp_path / "train.log"
    log.write_text("precious")
    done = paceline("diagnose", PAIR, "--html", log)
    assert (done.returncode, log.read_text()) == (2, "precious") and b"train.log" in done.stderr
    assert [paceline("diagnose", PAIR, "--html", tmp_path / "a.html").returncode for _ in range(2)] == [0, 0]


def test_the_export_has_all_ranks_on_one_clock():
    events = json.loads(paceline("export", PAIR).stdout)["traceEvents"]
    names = {event["args"]["name"]: event["pid"] for event in events if event["name"] == "process_name"}
    assert set(names) == {"rank 0 on host0", "rank 1 on host1", "link"}
    tracks = collections.defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["pid"], event["name"].startswith("step")].append(event)
    # The viewer drops slices that overlap without nesting.
    for slices in tracks.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(slices))

    def ends_of_exchanges(rank):
        return [e["ts"] + e["dur"] for e in tracks[names[rank], False] if e["name"] == "communication"]

    assert ends_of_exchanges("rank 0 on host0") == pytest.approx(ends_of_exchanges("rank 1 on host1"), abs=2)
    steps = [event["dur"] / 1e6 for event in tracks[names["rank 0 on host0"], True]]
    assert sum(steps) / len(steps) == pytest.approx(report_of("diagnose", PAIR)["runs"][0]["step_seconds"], rel=0.02)


def test_the_export_needs_a_recording():
    done = paceline("export", ROOT / "examples" / "slow-network")
    assert done.returncode == 2 and b"no recorded steps" in done.stderr


def test_the_first_versions_of_the_probe_and_the_watchdog_file_open_whole():
    probe, hang = report_of("diagnose", PROBE), report_of("diagnose", WATCH)
    assert (probe["findings"][0]["id"], probe["links"][0]["bits_per_second"]) == ("wrong-interface", 956391000)
    assert [rank["state"] for rank in hang["standstill"]["ranks"]] == ["waiting", "holding-gil"]

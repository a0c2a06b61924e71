"""`pytest --clinch`: runs the tests under `clinch check`, and fails each one that causes a finding."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

# The directory in which clinch answers questions. It is set only under `clinch check --answer-tests`.
QUESTIONS = "CLINCH_QUESTIONS"
# The file to which checked processes append what they find.
CHANNEL = "CLINCH_CHANNEL"
# clinch answers within a moment, unless it is reading large debug information or has been killed.
PATIENCE_SECONDS = 300


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("clinch")
    group.addoption("--clinch", action="store_true", help="fail each test that misuses OpenCL")
    group.addoption("--clinch-options", default="", help="options of `clinch check`, as in --clinch-options='--kernels'")


def find_clinch() -> str:
    """The program that came with this plugin, even if its environment is not activated."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    found = shutil.which("clinch", path=path)
    if found is None:
        raise pytest.UsageError("--clinch needs the `clinch` program; add its directory to PATH")
    return found


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    """The checker must be in a process from its start, so the tests run in a new one, unless this one is checked already."""
    only_lists = ("help", "version", "markers", "collectonly", "showfixtures", "show_fixtures_per_test")
    if not config.getoption("--clinch") or CHANNEL in os.environ or any(config.getoption(name, None) for name in only_lists):
        return None
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    tests = [sys.executable, *flags, "-m", "pytest", *map(str, config.invocation_params.args)]
    command = [find_clinch(), "check", "--answer-tests", *shlex.split(config.getoption("--clinch-options")), "--", *tests]
    capture = config.pluginmanager.getplugin("capturemanager")
    if capture is not None:
        capture.stop_global_capturing()
    with subprocess.Popen(command, cwd=config.invocation_params.dir) as clinch:
        # Ctrl-C reaches clinch by itself, and it then has a report to write.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        terminate = signal.signal(signal.SIGTERM, lambda *_: clinch.terminate())
        status = clinch.wait()
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
    return status


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--clinch") and QUESTIONS in os.environ:
        config.pluginmanager.register(Judge(), "clinch-judge")


class Judge:
    """Asks clinch after each test's set-up, body and teardown what they have caused."""

    def __init__(self) -> None:
        self.channel = Path(os.environ[CHANNEL])
        self.question = Path(os.environ[QUESTIONS], f"{os.getpid()}.question")
        # No file has this size, so the first question is always asked. It tells clinch that this process runs tests.
        self.seen = -1

    def new_findings(self) -> str:
        size = self.channel.stat().st_size
        if size == self.seen:
            return ""
        self.seen = size
        answer = self.question.with_suffix(".answer")
        self.question.touch()
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.question.exists():
            if time.monotonic() > deadline:
                pytest.exit("clinch has stopped answering", returncode=125)
            time.sleep(0.005)
        return answer.read_text(encoding="utf-8")

    def pytest_collection_finish(self) -> None:
        # What imports have caused is no test's fault. The final report has it.
        self.new_findings()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        findings = self.new_findings()
        if findings and report.failed:
            report.sections.append(("clinch", findings))
        elif findings:
            report.outcome = "failed"
            report.longrepr = findings
            # A test that is expected to fail is not expected to misuse OpenCL.
            vars(report).pop("wasxfail", None)

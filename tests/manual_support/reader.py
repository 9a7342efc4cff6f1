"""A reader who works through one page, from an empty folder."""

import ast
import re
import runpy
import shlex
import subprocess
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

import typer

from fedcav.yamlfile import parse_yaml
from fedcav_sim.cli.main import app
from fedcav_sim.scenario.grid import plan_sweep
from fedcav_sim.scenario.loader import load_scenario
from fedcav_sim.scenario.overrides import as_mapping
from fedcav_sim.scenario.space import SearchSpace
from manual_support.not_run import reason_not_to_run
from support import ROOT

HARMLESS_PROGRAMS = ("cat", "cp", "head", "ls", "mkdir", "mv")


def words_of(command):
    """A command's words, without its comment and the variables that it sets."""
    words = shlex.split(command, comments=True)
    while words and re.match(r"[A-Z_]+=", words[0]):
        del words[0]
    return ["fedcav-sim", *words[3:]] if words[:3] == ["python", "-m", "fedcav_sim"] else words


def check_command(command):
    """Parse a command that is not run, and check the options, keys, targets, extras and scripts that it names."""
    subprocess.run(["bash", "-n", "-c", command], check=True)
    program, *arguments = words_of(command) or [""]
    if program == "fedcav-sim":
        verb = typer.main.get_command(app).commands[arguments[0]]
        given = verb.make_context(verb.name, arguments[1:]).params
        if verb.name == "sweep":
            plan_sweep(given["scenario"], given["grid"], forms=given["form"])
        elif verb.name == "tune":
            SearchSpace(given["scenario"], given["space"])
        elif "scenario" in given:
            load_scenario(given["scenario"], given["overrides"])
    elif program == "make":
        for target in (word for word in arguments if "=" not in word):
            assert f"\n{target}:" in (ROOT / "Makefile").read_text()
    elif program == "pip":
        for extra in ",".join(re.findall(r"\[([\w,]+)\]", command)).split(","):
            assert extra in ("", "train") or f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text()
    elif program == "python" and arguments[0].startswith(("tools/", "examples/")):
        source = (ROOT / arguments[0]).read_text()
        for option in (word for word in arguments if word.startswith("--")):
            assert option.partition("=")[0] in source


def check_python(text):
    """Parse code that is not run, and check the names that it takes from fedcav-sim."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("fedcav"):
            for one in node.names:
                getattr(import_module(node.module), one.name)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "fedcav_sim":
            getattr(import_module("fedcav_sim"), node.attr)


def check_scenario(source, content):
    """Validate a scenario, or a part of one. One that is about a dataset and names none gets the stand-in."""
    data = content.get("data", {})
    needs_dataset = data.get("source") == "???" or ("source" not in data and data.keys() - {"camera"})
    overrides = {"data.source": "PATH"} if needs_dataset else {}
    load_scenario(source, overrides)
    if "sweep" in content:
        plan_sweep(source, as_mapping(overrides))


class Reader:
    """Saves the files of a page, and runs its commands and code in order. `counts` says what became of the blocks."""

    def __init__(self, page, datasets):
        self.page = page
        self.datasets = datasets
        self.names = {"__name__": "__main__"}
        self.counts = Counter()

    def follow(self, blocks):
        for number, block in enumerate(blocks):
            later = "".join(one.text for one in blocks[number + 1 :])
            try:
                self.counts[self._take(block, is_used=bool(block.file) and Path(block.file).stem in later)] += 1
            except Exception as error:
                error.add_note(f"in the block at {self.page}:{block.line}")
                raise

    def _take(self, block, is_used):
        if block.language == "sh":
            return min(self._command(command) for command in block.commands)
        self.datasets.link_for(self.page, block.text)
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.text.partition("\n")[2] if block.language == "csv" else block.text)
        if block.language == "python":
            check_python(block.text)
            if reason_not_to_run(block.text):
                return "checked"
            if not is_used:
                exec(compile(block.text, f"{self.page}:{block.line}", "exec"), self.names)
            return "run"
        if block.language == "yaml":
            content = parse_yaml(block.text, self.page)[0]
            if not reason_not_to_run(block.text):
                check_scenario(block.file or content, content)
        elif block.language == "latex":
            for file in re.findall(r"\\(?:input|includegraphics)\S*?\{(.+?)\}", block.text):
                assert Path(file).is_file(), f"no command before this block writes {file}"
        else:
            assert is_used, f"nothing runs or checks this '{block.language}' block"
        return "run" if is_used else "checked"

    def _command(self, command):
        self.datasets.link_for(self.page, command)
        if reason_not_to_run(command):
            check_command(command)
            return "checked"
        program, *arguments = words_of(command)
        if program == "fedcav-sim":
            assert not app(arguments, prog_name=program, standalone_mode=False), command
        elif program == "python" and Path(arguments[0]).is_file():
            self._script(arguments)
        else:
            assert program in HARMLESS_PROGRAMS, f"list this in not_run.py, with the reason: {command}"
            subprocess.run([program, *arguments], check=True)  # with no shell, so that nothing else can start
        return "run"

    def _script(self, arguments):
        usual, sys.argv = sys.argv, arguments
        try:
            runpy.run_path(arguments[0], run_name="__main__")
        finally:
            sys.argv = usual

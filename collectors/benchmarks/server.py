"""llama-server with a reporter's own arguments, through a conversation of several turns."""

import json
import random
import re
import secrets
import shlex
import socket
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice, pairwise
from pathlib import Path
from typing import Any

import httpx
from msgspec.structs import replace

from ...data.model.devices import together
from ...data.model.hardware import Device
from ...data.model.measure import Better
from ...data.model.runs import Failure, Measurement, Subject
from ...data.model.series import Series
from ...data.privacy import scrub
from ..backends.log import placement_measurements
from ..builds.programs import mentions
from ..machine.devices import holding_a_model, logged_gpus
from ..machine.failures import cpu_fallback, find_failure, make_failure, timeout_failure
from ..machine.process import Finished, Process
from .trial import Outcome, Trial, unfinished
from .workload import Workload

# These are dropped from the user's arguments, so that the server stays on loopback whatever a reporter used.
_NETWORK = {"--host", "--port", "--api-key", "--api-key-file", "--api-prefix", "--ssl-key-file", "--ssl-cert-file"}
_LAYERS = ("-ngl", "--gpu-layers", "--n-gpu-layers")
_ON_CPU = {*((flag, "0") for flag in _LAYERS), ("-dev", "none"), ("--device", "none")}
_WORDS = "the a of and to in that river stone light winter market engine garden letter north slowly carried under"
_CRASH_SECONDS = 5  # a dying server drops the connection before it has printed why


class _Conversation:
    def __init__(self, workload: Workload) -> None:
        prompt, reply = workload.default_tokens
        self.prompt, self.reply = workload.prompt_tokens or prompt, workload.reply_tokens or reply
        self.turns = workload.turns or 2


class _BadAnswer(Exception):
    pass


def subjects(trial: Trial) -> list[Subject]:
    talk = _Conversation(trial.workload)
    settings = {"prompt": str(talk.prompt), "reply": str(talk.reply)}
    if arguments := _user_arguments(trial.workload):
        settings["arguments"] = scrub(shlex.join(arguments))
    metrics: list[tuple[str, str, Better]] = [
        ("time to first token", "s", "lower"),
        (f"pp{talk.prompt}", "t/s", "higher"),
        (f"tg{talk.reply}", "t/s", "higher"),
    ]
    device = together([gpu.device for gpu in holding_a_model(trial.gpus)])
    model = trial.model and trial.model.facts
    about = partial(Subject, benchmark="server", device=device, model=model, settings=settings)
    turns = range(1, talk.turns + 1)
    return [about(test=f"{test}, turn {n}", unit=unit, better=better) for n in turns for test, unit, better in metrics]


def narrow(workload: Workload, series: Sequence[Series]) -> Workload:
    return workload  # each turn rests on those before it, and their number sets the context size


def measure(trial: Trial) -> Outcome:
    wanted, talk = subjects(trial), _Conversation(trial.workload)
    with socket.create_server(("127.0.0.1", 0)) as listener:  # only to find a free port
        port, key = listener.getsockname()[1], secrets.token_hex(16)
    deadline = time.monotonic() + trial.workload.timeout
    values: list[float] = []
    problem: Exception | None = None
    env = {name: value for name, value in trial.env.items() if not name.startswith("LLAMA_ARG_")}
    client = httpx.Client(
        base_url=f"http://127.0.0.1:{port}",
        # The server may close a kept connection just as it is used again, which would look like a crash.
        headers={"Authorization": f"Bearer {key}", "Connection": "close"},
        trust_env=False,
    )
    with client, Process(_command(trial, talk, port), env=env | {"LLAMA_API_KEY": key}) as server:
        try:
            _wait_until_ready(client, server, deadline)
            for figures in _converse(client, talk, bool(trial.model and trial.model.facts.random_weights), deadline):
                values += figures
        except (httpx.HTTPError, TimeoutError, _BadAnswer) as error:
            problem = error
        finished = server.finish(_CRASH_SECONDS if isinstance(problem, httpx.TransportError) else 0)

    failure, gpus = _failure(problem, finished) if problem else None, logged_gpus(finished.log, trial.gpus)
    if not (failure or gpus.used or _ON_CPU & set(pairwise(trial.workload.arguments))):
        failure, values = cpu_fallback(finished.log), []
    if gpus.used or values:
        wanted = [replace(subject, device=gpus.used or Device(name="CPU")) for subject in wanted]
    measurements = [Measurement(subject=s, value=value) for s, value in zip(wanted, values, strict=False)]
    measurements += unfinished(wanted[len(values) :])
    if not failure:
        whole = replace(wanted[0], test=f"{talk.turns} turns", device=gpus.offered)
        measurements += placement_measurements(finished.log, whole)
    facts = gpus.facts | _configured(finished.log)
    return Outcome(measurements=measurements, failure=failure, command=finished.command, facts=facts)


def _configured(log: str) -> dict[str, str]:
    """Environment facts from the config.ini files that newer servers read before their flags, with no way to refuse."""
    files = [Path(name) for name in re.findall(r"using config file: (.*\S)", log) if Path(name).is_file()]
    text = "\n".join(file.read_text(encoding="utf-8", errors="replace") for file in files)
    options = re.findall(r"^[ \t]*([\w-]+)[ \t]*=[ \t]*([^;#\n]*)", text, re.MULTILINE)
    settings = [scrub(f"{name}={value.strip()}") for name, value in options if f"--{name}" not in _NETWORK]
    return {"llama.cpp config.ini": " ".join(settings)} if settings else {}


def _user_arguments(workload: Workload) -> list[str]:
    return [word for before, word in pairwise(("", *workload.arguments)) if not _NETWORK & {before, word}]


def _command(trial: Trial, talk: _Conversation, port: int) -> list[str]:
    program, given = trial.program("llama-server"), _user_arguments(trial.workload)
    defaults: dict[tuple[str, ...], object] = {
        ("-c", "--ctx-size"): talk.turns * (talk.prompt + talk.reply) + 256,
        _LAYERS: 99,
    }
    if trial.model:
        defaults["-m", "--model"] = trial.model.path
    # Builds that print this hint say where the model went only at level 4. In older ones, 4 logs every token.
    common = (path for folder in trial.binaries.libraries for path in folder.glob("*llama-common*"))
    if mentions([Path(program[0]), *common], "adjust with the `-lv N`"):
        defaults["-lv", "--verbosity", "--log-verbosity"] = 4
    added = [word for flags, value in defaults.items() if set(flags).isdisjoint(given) for word in (flags[0], value)]
    return [str(word) for word in (*program, *added, *given, "--host", "127.0.0.1", "--port", port)]


def _until(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return seconds


def _wait_until_ready(client: httpx.Client, server: Process, deadline: float) -> None:
    while True:
        try:
            if client.get("/health", timeout=_until(deadline)).is_success:
                return
        except httpx.NetworkError:
            if not server.running:
                raise
        time.sleep(0.05)


def _converse(client: httpx.Client, talk: _Conversation, is_random: bool, deadline: float) -> Iterator[list[float]]:
    """Each turn's three figures. Prompts are sent as tokens, so their length is exact with any vocabulary."""

    def tokenize(text: str) -> list[int]:
        return _checked(client.post("/tokenize", json={"content": text}, timeout=_until(deadline))).json()["tokens"]

    request: dict[str, Any] = {
        "n_predict": talk.reply,
        "ignore_eos": True,
        "cache_prompt": True,
        "seed": 1,
        "stream": True,
        "return_tokens": True,
    }
    if is_random:
        # Random weights produce broken UTF-8, which the server holds back or refuses.
        request["logit_bias"] = [[tokenize("a")[-1], 100]]
    words, history = random.Random(1), []
    for _ in range(talk.turns):
        history += islice(cycle(tokenize(" ".join(words.choices(_WORDS.split(), k=talk.prompt)))), talk.prompt)
        sent, waited, chunks = time.perf_counter(), None, []
        request["prompt"] = history
        with client.stream("POST", "/completion", json=request, timeout=_until(deadline)) as reply:
            for line in _checked(reply).iter_lines():
                _until(deadline)
                if line.startswith(("data: {", "error: {")):
                    waited = waited or time.perf_counter() - sent
                    chunks.append(json.loads(line.partition(" ")[2]))
        last = chunks[-1] if chunks else {}
        if waited is None or "timings" not in last:
            raise _BadAnswer(last.get("error", last).get("message", "the reply ended early"))
        if last["timings"]["predicted_n"] < talk.reply:
            raise _BadAnswer("the reply was cut short; the context may be too small for this conversation")
        tokens = [token for chunk in chunks for token in chunk.get("tokens", ())]  # older builds return only text
        history += tokens or tokenize("".join(chunk["content"] for chunk in chunks))
        yield [waited, last["timings"]["prompt_per_second"], last["timings"]["predicted_per_second"]]


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_error:
        raise _BadAnswer(f"HTTP {response.status_code}: {response.read().decode(errors='replace')[:300]}")
    return response


def _failure(problem: Exception, finished: Finished) -> Failure:
    if isinstance(problem, TimeoutError | httpx.TimeoutException):
        return timeout_failure(finished.log)
    # `timed_out` means that it was still running when we stopped it.
    found = find_failure(finished.log, None if finished.timed_out else finished.returncode)
    return found or make_failure("error", str(problem) or "the server stopped answering", finished.log)

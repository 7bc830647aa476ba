import getpass
import gzip
import io
import socket
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from factories import make_run
from vkwatch.data.bundle import bundle_bytes, read_bundle
from vkwatch.data.model.runs import Policy
from vkwatch.data.privacy import scrub

SECRETS = [
    ("--api-key abc --hf-token=xyz HF_TOKEN=q", "--api-key <secret> --hf-token=<secret> HF_TOKEN=<secret>"),
    ("https://ann:pw@example.org/x vkw_" + "a" * 43, "https://example.org/x <secret>"),
    ("llama-bench -hf a/b -hft s3cr3t -p 512", "llama-bench -hf a/b -hft <secret> -p 512"),
    ("-hft  's3 cr3t' -p 1", "-hft  '<secret>' -p 1"),
    ("-hft \\\n    s3cr3t", "-hft \\\n    <secret>"),
    ('["llama-bench", "-hft", "s3cr3t"]', '["llama-bench", "-hft", "<secret>"]'),
    ('$env:HF_TOKEN = "s3cr3t"', '$env:HF_TOKEN = "<secret>"'),
    ('{"hf_token": "s3cr3t", "eos_token": "</s>"}', '{"hf_token": "<secret>", "eos_token": "</s>"}'),
    ("setx HF_TOKEN abc; set -x HF_TOKEN abc", "setx HF_TOKEN <secret> set -x HF_TOKEN <secret>"),
    ("Authorization: token s3cr3t", "Authorization: token <secret>"),
]
HOMES = [
    ("-m /home/ann/m.gguf", "-m ~/m.gguf"),
    ("cd /home/ann && bin/x /run/media/ann/disk", "cd ~ && bin/x ~/disk"),
    ("/home/Ann Lee/m.gguf ~ann/models ~5/s", "~/m.gguf ~/models ~5/s"),
    (f"{Path.home()}/m.gguf", "~/m.gguf"),
    (r"C:\Users\ann\m.gguf", r"~\m.gguf"),
    (r'-m "C:\Users\Ann van der Berg\m.gguf" -p 1', r'-m "~\m.gguf" -p 1'),
    (r"c:\\users\\Ann O'Brien\\m.gguf", r"~\\m.gguf"),
    (r"PS C:\Users\ann lee> .\llama-bench.exe", r"PS ~> .\llama-bench.exe"),
    (r"C:\Users\Ann Lee is not a folder", "~ is not a folder"),
    (r"C:\Users\ann -m D:\m.gguf", r"~ -m D:\m.gguf"),
    (r"/mnt/c/Users/Ann\ Lee/m.gguf /c/Users/Ann Lee/x", "~/m.gguf ~/x"),
]
PROMPTS = [
    (f"{getpass.getuser()}@{socket.gethostname()}: oops", "<user>@<host>: oops"),
    ("(venv) ann@annbox:~$ ./llama-bench", "(venv) <user>@<host>:~$ ./llama-bench"),
    ("\x1b[01;32mann@annbox\x1b[00m:\x1b[01;34m/opt\x1b[00m$ ls", "<user>@<host>:/opt$ ls"),
    ("[ann.lee@ann-box llama.cpp]$ ls", "[<user>@<host> llama.cpp]$ ls"),
    ("ann@Anns-MacBook-Pro llama.cpp % ls", "<user>@<host> llama.cpp % ls"),
    ("ann@annbox ~/llama.cpp (master)> ls", "<user>@<host> ~/llama.cpp (master)> ls"),
    ("ann@box$ ls\nann@box# ls\nann@box:C:\\x>", "<user>@<host>$ ls\n<user>@<host># ls\n<user>@<host>:C:\\x>"),
    ("Ann Lee@BOX MINGW64 ~", "<user>@<host> MINGW64 ~"),
    ("Linux box 6.8.0-31-generic #31", "Linux <host> 6.8.0-31-generic #31"),
    ("Jan 04 10:00:01 box kernel: amdgpu", "Jan 04 10:00:01 <host> kernel: amdgpu"),
    ("CORP+ann@DESKTOP-1 MINGW64 ~", "<user>@<host> MINGW64 ~"),
    ("┌──(ann㉿kali)-[~]", "┌──(<user>@<host>)-[~]"),
    ("Anns-iMac:llama.cpp ann$ ls", "<user>@<host>$ ls"),
    ("ssh ann@annbox and ann@example.org", "ssh <user>@<host> and <user>@<host>"),
]
HARMLESS = [
    "llama-bench --prompt-tokens 512 n_tokens=5 eos_token = 2",
    "pp512 @ d4096, tg128@d64, recall@10 and CPU@3.00GHz",
    "| pp512@d4096 | 5 % | owner/model@main |",
]


@pytest.mark.parametrize(("text", "clean"), [*SECRETS, *HOMES, *PROMPTS, *zip(HARMLESS, HARMLESS, strict=True)])
def test_scrubbing(text, clean):
    assert scrub(text) == clean
    assert scrub(clean) == clean


@given(st.lists(st.sampled_from([text for text, _ in SECRETS + HOMES + PROMPTS]), max_size=5).map("\n".join))
def test_nothing_is_left_in_a_log_of_many_lines(log):
    assert not any(word in scrub(log).lower() for word in ("ann", "lee", "brien", "berg", "cr3t"))


def test_a_bundle_is_scrubbed():
    run = replace(make_run(command="bench -m /home/ann/m.gguf"), policy=Policy("p", {"MY_TOKEN": "x"}))
    [measurement] = run.measurements
    subject = replace(measurement.subject, settings={"rpc": "/home/ann/a"})
    run = replace(run, measurements=(replace(measurement, subject=subject, extra={"files": ["/home/ann/b"]}),))
    [read] = read_bundle(io.BytesIO(bundle_bytes([run])))
    assert (read.command, read.policy.variables) == ("bench -m ~/m.gguf", {"MY_TOKEN": "<secret>"})
    assert "ann" not in repr(read)


def test_a_log_from_another_machine_is_exported_without_its_owner(vkwatch):
    table = "| model | test | t/s |\n|---|---|---|\n| llama 1B Q8_0 | pp512 | 50.00 ± 0.10 |\n"
    crash = "C:\\Users\\Ann Quill\\llama.cpp\\ggml\\src\\ggml-vulkan.cpp:12: GGML_ASSERT(n > 0) failed\n"
    commands = [
        "quill@zebra:~$ ./llama-bench -m /home/quill/m.gguf -hft s3cr3t",
        'PS C:\\Users\\Ann Quill> .\\llama-bench.exe -m "C:\\Users\\Ann Quill\\m.gguf" -hft s3cr3t',
        "quill@zebra:~$",
    ]
    log = "".join(f"{command}\n{table}{ending}\n" for command in commands for ending in ("", crash))
    Path("log.txt").write_text(log, encoding="utf-8")
    vkwatch("import", "log.txt")
    vkwatch("export", "all.vkw")
    exported = gzip.decompress(Path("all.vkw").read_bytes()).decode().lower()
    assert "ggml_assert(n > 0) failed" in exported
    assert [word for word in ("quill", "zebra", "s3cr3t") if word in exported] == []

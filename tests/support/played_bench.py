"""A script that plays llama-bench, perf logger included, for a graph whose ops take planted times."""

import sys

import gguf
import numpy as np

SCRIPT = """\
#!{python} -IS
import itertools, json, os, sys

def flag(name, default="0"):
    return sys.argv[sys.argv.index(name) + 1] if name in sys.argv else default

if "--help" in sys.argv:
    sys.exit(print("-m -p --n-prompt -n -d -r -fa -ub --progress {usage}"))
is_slice = "slice-" in os.path.basename(flag("-m"))
if is_slice and not {loads_slices}:
    sys.exit("error loading model: unknown model architecture: 'new'")
tests = [(int(p), 0) for p in flag("-p").split(",")] + [(0, int(n)) for n in flag("-n").split(",")]
rows = []
for fa, (prompt, generated) in itertools.product(flag("-fa").split(","), filter(any, tests)):
    ops = {{"MUL_MAT q4_K m=4096 n=512 k=4096": 600, "GLU": {glu} if is_slice or not {only_slices} else 100}} | {more}
    if "GGML_VK_PERF_LOGGER" in os.environ and {logger}:
        print("llama-bench: benchmark 1/1: starting\\nllama-bench: benchmark 1/1: prompt run 1/1", file=sys.stderr)
        for graph in range(generated or 1):
            print("Vulkan Timings:", *(f"{{op}}: 1 x {{us}} us" for op, us in ops.items()), sep="\\n", file=sys.stderr)
    speed = (prompt or 1) * 1e6 / (sum(ops.values()) + {outside})
    model = dict(model_type="llama", model_size=1000, model_n_params=1000, n_ubatch=int(flag("-ub", 512)))
    model |= {fields}
    rows.append(dict(model, backends="Vulkan", gpu_info="Test GPU", n_prompt=prompt, n_gen=generated, avg_ts=speed))
if sys.argv.count("-m") == 2:  # the second is the slice's cut of one layer
    rows += [dict(row, model_size=500, avg_ts=2 * row["avg_ts"]) for row in rows]
print(json.dumps([dict(row, samples_ts=[row["avg_ts"]]) for row in rows]))
"""


# For `played_bench`: a build whose default is -fa auto, and whose rows say which it ran with.
AUTO_FA = {"usage": "--flash-attn <on|off|auto>", "fields": '{"flash_attn": -1 if fa == "auto" else int(fa)}'}


def played_bench(
    glu=100, outside=300, logger=True, loads_slices=True, only_slices=False, more="{}", fields="{}", usage=""
):
    """A graph takes 600 µs and those of `glu` and `outside`. With `only_slices`, other models ignore `glu`.

    `more` are further ops, and `fields` further fields of a row. They are Python, as `glu` and `outside` may be.
    """
    return SCRIPT.format(python=sys.executable, **locals())


def write_release(folder, **planted):
    folder.mkdir(parents=True)
    (folder / "llama-bench").write_text(played_bench(**planted))
    (folder / "llama-bench").chmod(0o755)


def write_real_model(path):
    """A file that vkwatch takes for a user's own model. Only the script can run it."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(2)
    writer.add_tensor("token_embd.weight", np.zeros((32, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


PERPLEXITY = """\
#!{python} -IS
import os, random, struct, sys

if "--help" in sys.argv:
    sys.exit(print("--kl-divergence-base --chunks -c -b -ub -t -ngl -fa"))
flag = lambda name: sys.argv[sys.argv.index(name) + 1]
tokens, chance = int(flag("-c")), random.Random(flag("-ngl") != "0" and bool({wrong}))
with open(flag("--kl-divergence-base"), "wb") as file:
    file.write(struct.pack(f"<8s3I{{tokens}}i", b"_logits_", tokens, 64, 1, *range(tokens)))
    for _ in range(tokens - 1 - tokens // 2):
        file.write(struct.pack("<2f", 1e-4, -8) + chance.randbytes(2 * 64))
"""


def write_perplexity(folder, wrong=False):
    """Its logits are unrelated to the CPU's where `wrong`, which may be Python, holds."""
    (folder / "llama-perplexity").write_text(PERPLEXITY.format(python=sys.executable, wrong=wrong))
    (folder / "llama-perplexity").chmod(0o755)

import html

import pytest

from pastes import CLEAN, banner, figures, piped, read, reading, table, trailer


def each_row(change):
    return lambda text: "".join(change(line) if line.startswith("|") else line for line in text.splitlines(True))


def joined(mark):
    return each_row(lambda line: "" if "---" in line else mark.join(line.strip("| \n").split(" | ")) + "\n")


def html_row(line):
    cells = "".join(f'<td align="right">{html.escape(cell)}</td>\n' for cell in line.strip("| \n").split(" | "))
    return "" if "---" in line else f"<tr>\n{cells.replace('±', '&plusmn;')}</tr>\n"


MANGLED = ("+", "+/-", "Â±", "┬▒", "?", "??", "�", "卤", "&#177;")


PASTES = {
    "prose": lambda text: f"Hi, I ran the test and t/s looks low, see pp512:\n```\n{text}```\nThanks, all, for this!\n",
    "quoted twice": lambda text: "".join(f"> > {line}" for line in text.splitlines(True)),
    "indented": lambda text: "".join(f"    {line}" for line in text.splitlines(True)),
    "log prefix": lambda text: "".join(f"Mar 01 host bench[12]: {line}" for line in text.splitlines(True)),
    "CI log": lambda text: "".join(f"2025-03-01T10:00:00.123Z {line}" for line in text.splitlines(True)),
    "one line of HTML": lambda text: f"<p>{text.replace(chr(10), '<br>')}</p>",
    "HTML table": each_row(html_row),
    "tabs": joined("\t"),
    "tabs with spaces": joined(" \t"),
    "aligned spaces": joined("    "),
    "single spaces": joined(" "),
    "commas": joined(","),
    "no outer pipes": each_row(lambda line: line.strip("| \n") + "\n"),
    "no last pipe": each_row(lambda line: line.rstrip("| \n") + "\n"),
    "box drawing": each_row(lambda line: line.replace("|", "│").replace("---", "───")),
    "bold": lambda text: text.replace("45.67 ± 0.50", "**45.67 ± 0.50**").replace("t/s", "**t/s**"),
    "bold mean": lambda text: text.replace("45.67", "**45.67**"),
    "decimal commas": each_row(lambda line: line.replace(".", ",")),
    "log lines in the table": each_row(lambda line: line + "ggml_vulkan: Compiling shaders...Done!\nVulkan Timings:\n"),
    "log glued to a row": lambda text: text.replace("| llama", "ggml_vulkan: Compiling shaders...| llama"),
    "banner below the header": lambda text: text.removeprefix(banner()).replace("| llama", banner() + "| llama", 1),
    "build above the table": lambda text: banner() + trailer(5000) + table(),
    "standard error last": lambda text: text.removeprefix(banner()) + banner(),
    "line breaks lost": lambda text: text.replace("|\n|", "| |"),
    "dittos": lambda text: text.replace("llama 7B Q4_0 | 3.56 GiB | 6.74 B | Vulkan | 99 | tg", "| | | | | tg"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "no header": lambda text: banner() + text.split("--- |\n")[1],
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "colours": lambda text: text.replace("45.67", "\x1b[32m45.67\x1b[0m"),
    "another table": lambda text: text + "\n" + piped(("part", "name"), ("RAM", "2 x 16 GB")),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 with no mark": lambda text: text.encode("utf-16-le"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "OEM code page": lambda text: text.encode("cp437"),
    **{f"± as {s}": lambda text, s=s: text.replace("±", s) for s in MANGLED},
    "± lost": lambda text: text.replace("±", ""),
    "± with no spaces": lambda text: text.replace(" ± ", "±"),
}


@pytest.mark.parametrize("way", PASTES)
def test_a_paste_reads_as_the_clean_text_does(way):
    [clean], [pasted] = read(CLEAN), read(PASTES[way](CLEAN))
    assert figures([pasted]) == [("pp512", 1234.56, 0.5), ("tg128", 45.67, 0.5)]
    assert pasted == clean


def test_a_damaged_row_is_skipped_with_its_line():
    whole = reading(CLEAN.replace("45.67", "4x.67"), CLEAN.replace("| Vulkan | 99 | tg128", "| 99 | tg128"))
    assert figures(whole) == [("pp512", 1234.56, 0.5)] * 2
    assert [remark.line for report in whole.files for remark in report.skipped] == [6, 6]


def test_pipes_in_a_pattern_stay_in_their_cell():
    assert read(table(ot="ffn_(up|down)=CPU"))[0].measurements[0].subject.settings == {
        "n_gpu_layers": "99",
        "tensor_buft_overrides": "ffn_(up|down)=CPU",
    }

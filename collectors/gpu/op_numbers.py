"""Print the number that a build of ggml gives each op, as JSON. The numbers shift whenever an op is added.

A GLU or an activation has two: that of the op GLU or UNARY, and that of its kind.
"""

import json
import sys
from ctypes import c_char_p, c_int
from itertools import count

from .ggml import Ggml


def main() -> None:
    ggml = Ggml(sys.argv[1:])

    def numbers(function: str, last: str) -> dict[str, int]:
        """ggml does not say how many names there are, so stop at the last one that is needed."""
        name_of, found = ggml.function(function, c_char_p, c_int), {}
        for number in count():
            found[name_of(number).decode()] = number
            if last in found:
                break
        return found

    ops = numbers("ggml_op_name", "GLU")
    answer = {name: [number] for name, number in ops.items()}
    answer |= {name: [ops["UNARY"], kind] for name, kind in numbers("ggml_unary_op_name", "GELU_ERF").items()}
    answer |= {name: [ops["GLU"], kind] for name, kind in numbers("ggml_glu_op_name", "GEGLU_QUICK").items()}
    print(json.dumps(answer))


if __name__ == "__main__":
    main()

from .llama_bench import json_rows

__all__ = ["json_rows"]

"""A mirror of llama.cpp's releases on loopback, which can also play GitHub's API."""

import io
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from vkwatch.collectors.builds.official.archives import archive_names
from vkwatch.collectors.machine.system import system_and_architecture


def packed(name, files):
    """An archive of this name's kind. `files` maps a path to its text or bytes."""
    buffer = io.BytesIO()
    contents = {path: content.encode() if isinstance(content, str) else content for path, content in files.items()}
    if name.endswith(".zip"):
        with zipfile.ZipFile(buffer, "w") as archive:
            for path, content in contents.items():
                archive.writestr(path, content)
    else:
        with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=0) as archive:
            for path, content in contents.items():
                member = tarfile.TarInfo(path)
                member.size, member.mode = len(content), 0o755
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class Mirror(ThreadingHTTPServer):
    """`files` maps a path to its bytes. A path in `cut` has its next download end after that many bytes."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.cut, self.requests = {}, {}, []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def add(self, number, files, system=None):
        """Lays the files out as the official archive of that number does. Returns its path."""
        system = system or system_and_architecture()
        name = archive_names(number, *system)[0]
        top = "" if system[0] == "windows" else "build/bin/" if name.endswith(".zip") else f"llama-b{number}/"
        self.files[f"/b{number}/{name}"] = packed(name, {top + path: content for path, content in files.items()})
        return f"/b{number}/{name}"

    def downloads(self):
        """Those that began at the start."""
        begun = [path for method, path, part in self.requests if method == "GET" and not part]
        return [path for path in begun if path.endswith((".zip", ".tar.gz"))]


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, self.headers["Range"]))
        if (content := self.server.files.get(self.path)) is None:
            self.send_error(404)
            return
        start = int((self.headers["Range"] or "bytes=0-").removeprefix("bytes=").removesuffix("-"))
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", len(content) - start)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content[start : self.server.cut.pop(self.path, None)])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass

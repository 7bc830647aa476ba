"""GitHub's issues API on loopback, with its documented paging, limits and errors."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

REPOSITORY = "team/fleet"
BOT = {"login": "github-actions[bot]", "type": "Bot"}
VISITOR = {"login": "visitor", "type": "User"}
# A workflow's token, one that may only read, and a person's with no right to push.
TOKENS = {"workflow-token": BOT, "read-only-token": BOT, "visitor-token": VISITOR}

_SECONDARY = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."


class Refusal(Exception):
    def __init__(self, status, message, headers=None, **more):
        self.answer = status, {"message": message, **more}, headers or {}


class GitHubStandIn:
    def __init__(self):
        self.issues, self.comments = [], []
        self.requests = []  # (method, path, status)
        self.has_issues = True
        self.remaining, self.reset = 1000, int(time.time()) + 3600
        self.troubles = []  # for the next writes: a rate limit, a 502 before or after it takes effect, or no answer
        self.before_write = lambda: None
        self.too_soon = 0  # requests made while a limit asked for silence
        self._silent_until, self._lock = 0.0, threading.Lock()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = self.pages_at = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {"GITHUB_API_URL": self.url, "GITHUB_REPOSITORY": REPOSITORY, "GITHUB_TOKEN": "workflow-token"}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    @property
    def writes(self):
        return [request for request in self.requests if request[0] != "GET"]

    def add_issue(self, title="An issue", body=None, labels=(), user=VISITOR, **more):
        number = len(self.issues) + 1
        labelled = [{"name": name} for name in labels]
        address = f"{self.url}/{REPOSITORY}/issues/{number}"
        usual = {"number": number, "html_url": address, "state": "open", "state_reason": None, "labels": labelled}
        self.issues.append(usual | {"title": title, "body": body, "user": user} | more)
        return self.issues[-1]

    def add_comment(self, number, body, user=VISITOR):
        id = 9000 + len(self.comments)
        address = f"{self.url}/{REPOSITORY}/issues/{number}#issuecomment-{id}"
        self.comments.append({"id": id, "issue": number, "html_url": address, "body": body, "user": user})
        return self.comments[-1]

    def _answer(self, method, target, headers, fields):
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if not headers.get("User-Agent"):
            raise Refusal(403, "Please make sure your request has a User-Agent header")
        if token not in TOKENS:
            raise Refusal(401, "Bad credentials")
        self.too_soon += time.time() < self._silent_until
        if time.time() >= self.reset:
            self.remaining, self.reset = 1000, int(time.time()) + 3600
        if not self.remaining:
            self._silent_until = self.reset
            raise Refusal(403, "API rate limit exceeded for installation.")
        self.remaining -= 1

        address = urlsplit(target)
        if address.path == "/user":
            if TOKENS[token] == BOT:
                raise Refusal(403, "Resource not accessible by integration")
            return 200, TOKENS[token], {}
        if address.path.startswith("/repos/team/old-name/"):
            moved = self.url + target.replace("/repos/team/old-name", "/repositories/1")
            raise Refusal(301 if method == "GET" else 307, "Moved Permanently", {"Location": moved})
        if not (route := re.fullmatch(rf"(?:/repos/{REPOSITORY}|/repositories/1)(/issues.*)", address.path)):
            raise Refusal(404, "Not Found")
        if method == "GET":
            return self._read(route[1], dict(parse_qsl(address.query)))
        if token == "read-only-token":
            raise Refusal(403, "Resource not accessible by integration")
        trouble = self.troubles.pop(0) if self.troubles else None
        if trouble in ("429, no header", "403, no header"):
            self._silent_until = time.time() + 60
            raise Refusal(int(trouble[:3]), _SECONDARY)
        if trouble == "secondary":
            self._silent_until = time.time() + 2
            raise Refusal(403, _SECONDARY, {"Retry-After": "2"})
        self.before_write()
        written = trouble != "502 before" and self._write(method, route[1], fields, TOKENS[token])
        if trouble == "no answer":
            raise Refusal(None, "")
        if trouble:
            raise Refusal(502, "Server Error")
        return 201 if method == "POST" else 200, written, {}

    def _read(self, path, query):
        if path == "/issues":
            labels = set(filter(None, query.get("labels", "").split(",")))
            found = [
                issue
                for issue in self.issues[:: 1 if query.get("direction") == "asc" else -1]
                if query.get("state", "open") in ("all", issue["state"])
                and labels <= {label["name"] for label in issue["labels"]}
                and query.get("creator") in (None, issue["user"]["login"])
            ]
        else:
            number = self._issue(path.removesuffix("/comments"))["number"]
            found = [comment for comment in self.comments if comment["issue"] == number]
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        pages = {"next": page + 1, "last": -(-len(found) // size)} if page * size < len(found) else {}
        pages |= {"prev": page - 1, "first": 1} if page > 1 else {}
        links = (
            f'<{self.pages_at}/repositories/1{path}?{urlencode(query | {"page": number})}>; rel="{name}"'
            for name, number in pages.items()
        )
        return 200, found[(page - 1) * size : page * size], {"Link": ", ".join(links)} if pages else {}

    def _write(self, method, path, fields, user):
        for field, most in (("title", 256), ("body", 65536)):
            if len(fields.get(field, "")) > most:
                message = f"{field} is too long (maximum is {most} characters)"
                raise Refusal(422, "Validation Failed", errors=[{"code": "custom", "field": field, "message": message}])
        if (method, path) == ("POST", "/issues"):
            if not self.has_issues:
                raise Refusal(410, "Issues are disabled for this repo")
            labels = fields.get("labels", ()) if user == BOT else ()  # dropped in silence without push access
            return self.add_issue(fields["title"], fields.get("body"), labels, user)
        if method == "POST":
            return self.add_comment(self._issue(path.removesuffix("/comments"))["number"], fields["body"], user)
        comments = {f"/issues/comments/{comment['id']}": comment for comment in self.comments}
        edited = comments.get(path) or self._issue(path)
        edited.update(fields)
        return edited

    def _issue(self, path):
        for issue in self.issues:
            if path == f"/issues/{issue['number']}":
                return issue
        raise Refusal(404, "Not Found")

    def _handler(self):
        github = self

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                fields = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
                with github._lock:
                    try:
                        status, answer, headers = github._answer(self.command, self.path, self.headers, fields)
                    except Refusal as refusal:
                        status, answer, headers = refusal.answer
                    github.requests.append((self.command, self.path, status))
                    body = json.dumps(answer).encode()
                if status is None:
                    return
                limits = {"X-RateLimit-Remaining": github.remaining, "X-RateLimit-Reset": github.reset}
                self.send_response(status)
                for name, value in (limits | headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = do_PATCH = serve

            def log_message(self, *arguments):
                pass

        return Handler

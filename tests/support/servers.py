"""Servers on loopback: any handler, and a model hub that serves folders as the commits of repositories."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

FIRST, SECOND = "a" * 40, "b" * 40
INFO = re.compile(r"/api/(?:models/|(datasets/))([^/]+/[^/]+)(?:/revision/(.+))?")
FILE = re.compile(r"/(datasets/)?([^/]+/[^/]+)/resolve/([^/]+)/(.+)")
TREE = re.compile(r"/api/(datasets/)([^/]+/[^/]+)/tree/([^/]+)/?(.*)")
JUDGE_KEY = "sk-not-a-real-key"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server.hub, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        match = TREE.fullmatch(path) or INFO.fullmatch(path) or FILE.fullmatch(path)
        repository = match and (match[1] or "") + match[2]
        if repository not in hub.refs:
            return self.reply(404, X_Error_Code="RepoNotFound")
        if (commit := hub.refs[repository].get(match[3] or "main")) is None:
            return self.reply(404, X_Error_Code="RevisionNotFound")
        if match.re is INFO:
            return self.reply(200, json.dumps({"id": match[2], "sha": commit}).encode())
        if match.re is TREE:
            return self.list_files(hub.root / repository / commit, match[4])
        if not (file := hub.root / repository / commit / match[4]).is_file():
            return self.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        body = file.read_bytes()
        if wanted := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.reply(206, body[int(wanted[1]) : int(wanted[2]) + 1])
        return self.reply(200, body, X_Repo_Commit=commit, ETag=f'"{hashlib.sha256(body).hexdigest()}"')

    def list_files(self, root, folder):
        found = (root / folder).rglob("*") if "recursive=true" in self.path.lower() else (root / folder).glob("*")
        kinds = {each: "file" if each.is_file() else "directory" for each in found}
        listed = [
            {"type": kind, "path": each.relative_to(root).as_posix(), "size": each.stat().st_size, "oid": "0" * 40}
            for each, kind in kinds.items()
        ]
        return self.reply(200, json.dumps(listed).encode())

    do_HEAD = do_GET


class Hub:
    def __init__(self, root):
        self.root, self.refs, self.requests = root, {}, []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.hub = self
        self.address = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()

    def folder(self, repository, path="", commit=FIRST, ref="main"):
        """A folder to write files in. A dataset's repository starts with `datasets/`."""
        self.refs.setdefault(repository, {}).update({ref: commit, commit: commit})
        (folder := self.root / repository / commit / path).mkdir(parents=True, exist_ok=True)
        return folder

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()

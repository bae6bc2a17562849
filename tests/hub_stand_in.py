"""A Hub on loopback, with as much of the protocol as the real client needs to push and to download."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

WRITE_TOKEN, READ_TOKEN = "hf_write_secret", "hf_read_secret"


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})

    @property
    def head(self):
        return list(self.commits)[-1]

    def commit(self, files):
        self.commits[hashlib.sha1(repr((self.head, files)).encode()).hexdigest()] = {
            name: data for name, data in {**self.commits[self.head], **files}.items() if data is not None
        }


class Hub(ThreadingHTTPServer):
    """`failures` maps a part of a path to the status that it gets, or to "drop"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.repos, self.failures, self.requests = {}, {}, []


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def refuse(self, status, code=None):
        self.reply({"error": f"refused with {status}"}, status, **({"X_Error_Code": code} if code else {}))

    def handle_request(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        hub.requests.append(f"{self.command} {path}")
        for part, failure in hub.failures.items():
            if part in path:
                return None if failure == "drop" else self.refuse(failure)
        if path == "/api/validate-yaml":
            return self.reply({})
        if path == "/api/repos/create":
            return self.create(json.loads(body), token)
        match = re.fullmatch(
            r"(?:/api/(?:models|datasets)|/datasets)?/([^/]+/[^/]+)(?:/([^/]+)(?:/([^/]+)(?:/(.*))?)?)?", path
        )
        repo = match and hub.repos.get(match[1])
        if not repo or (repo.private and token not in (WRITE_TOKEN, READ_TOKEN)):
            return self.refuse(404 if token else 401, "RepoNotFound")
        name, action, revision, file = match.groups()
        if action in ("auth-check", "preupload", "commit"):
            return self.write(repo, name, action, body) if token == WRITE_TOKEN else self.refuse(403)
        return self.read(repo, name, action, repo.head if revision in (None, "main") else revision, file)

    def create(self, request, token):
        if token != WRITE_TOKEN:
            return self.refuse(403 if token == READ_TOKEN else 401)
        name = f"{request['organization']}/{request['name']}"
        status = 409 if name in self.server.repos else 200
        self.server.repos.setdefault(
            name, Repo(request.get("visibility") == "private" or request.get("private", False))
        )
        return self.reply({"url": f"{self.server.url}/{name}"}, status)

    def write(self, repo, name, action, body):
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.reply(
                {"files": [{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files]}
            )
        if action == "commit":
            lines = [json.loads(line) for line in body.splitlines()]
            repo.commit(
                {
                    line["value"]["path"]: base64.b64decode(line["value"]["content"]) if line["key"] == "file" else None
                    for line in lines
                    if line["key"] in ("file", "deletedFile")
                }
            )
        return self.reply({"commitOid": repo.head, "commitUrl": f"{self.server.url}/{name}/commit/{repo.head}"})

    def read(self, repo, name, action, commit, file):
        if commit not in repo.commits:
            return self.refuse(404, "RevisionNotFound")
        files = repo.commits[commit]
        if action in ("tree", "paths-info") and not file:
            return self.reply(
                [
                    {"type": "file", "path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                    for path, data in files.items()
                ]
            )
        if action in (None, "revision"):
            return self.reply(
                {
                    "id": name,
                    "sha": commit,
                    "private": repo.private,
                    "siblings": [{"rfilename": path} for path in files],
                }
            )
        if file not in files:
            return self.refuse(404, "EntryNotFound")
        if part := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", "")):
            return self.reply(files[file][int(part[1]) : int(part[2]) + 1], 206)
        return self.reply(files[file], ETag=f'"{hashlib.sha1(files[file]).hexdigest()}"', X_Repo_Commit=commit)

    do_GET = do_HEAD = do_POST = handle_request

"""The sites that the benchmarks crawl, under nginx on loopback addresses."""

import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from benchmarks.measure import CACHE

DOCUMENTATION = {
    "postgresql-doc-15": "postgresql-doc-15/html",
    "sqlite3-doc": "sqlite3",
    "python3.11-doc": "python3.11/html",
    "git-doc": "git-doc",
}


def documentation_folders() -> list[Path]:
    return [_unpacked(package) / "usr/share/doc" / folder for package, folder in DOCUMENTATION.items()]


def documentation_hosts(copies: int) -> dict[str, str]:
    """Debian's documentation packages, each on `copies` addresses, as nginx directives by address."""
    folders = documentation_folders()
    return {f"127.3.{copy}.{n}": f"root {folder};" for copy in range(copies) for n, folder in enumerate(folders, 1)}


def small_page_hosts(count: int) -> dict[str, str]:
    """Hosts on which every path is a page of about 1 kB."""
    body = f"<title>$host$uri</title><p>{'A small page of plain words. ' * 32}<a href=/>Home</a>"
    directives = f'location = /robots.txt {{ return 404; }} location / {{ return 200 "{body}"; }}'
    return {f"127.4.0.{number + 1}": directives for number in range(count)}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def nginx(hosts: Mapping[str, str]) -> Iterator[list[str]]:
    """Yields each host's origin."""
    program, port = shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), free_port()
    if not program:
        raise SystemExit("The benchmarks need nginx. On Debian: apt-get install nginx-light")
    with tempfile.TemporaryDirectory() as scratch:
        folders = "".join(
            f"{kind}_temp_path {scratch};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        sites = "\n".join(f"server {{ listen {host}:{port} backlog=2048; {own} }}" for host, own in hosts.items())
        Path(scratch, "nginx.conf").write_text(
            f"daemon off; master_process off; pid {scratch}/pid; error_log {scratch}/errors crit;"
            "events { worker_connections 2000; } http { include /etc/nginx/mime.types; default_type text/html;"
            f"access_log off; sendfile on; keepalive_requests 1000000; {folders}\n{sites} }}"
        )
        with subprocess.Popen([program, "-c", f"{scratch}/nginx.conf"]) as server:
            try:
                while not Path(scratch, "pid").exists() and server.poll() is None:
                    time.sleep(0.05)
                yield [f"http://{host}:{port}" for host in hosts]
            finally:
                server.terminate()


def _unpacked(package: str) -> Path:
    if not (CACHE / package).exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            subprocess.run(["apt-get", "-qq", "download", package], cwd=scratch, check=True, capture_output=True)
            subprocess.run(["dpkg", "-x", *Path(scratch).glob("*.deb"), "files"], cwd=scratch, check=True)
            Path(scratch, "files").rename(CACHE / package)
    return CACHE / package

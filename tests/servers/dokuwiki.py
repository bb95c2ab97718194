"""Debian's DokuWiki, closed to all but one user, on PHP's own server."""

import hashlib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers.install import debian
from tests.servers.process import Daemon, free_ports, listening, workspace

USER, PASSWORD = "ann", "correct horse"
_CODE = Path("/usr/share/dokuwiki")
_DATA = ("pages", "attic", "media", "media_attic", "media_meta", "meta", "cache", "index", "locks", "tmp", "log")
# Runs before each request. Without its salts the wiki cannot read the cookies that it has given out.
_PREPEND = """<?php
define('DOKU_CONF', __DIR__ . '/conf/');
$left = (int) file_get_contents(__DIR__ . '/countdown');
file_put_contents(__DIR__ . '/countdown', $left - 1);
if ($left === 1) array_map('unlink', glob(__DIR__ . '/{sessions/*,data/meta/_htcookiesalt*}', GLOB_BRACE));
"""


def install():
    debian("wantedpages.php", "dokuwiki", "php-cli", folders=["share/dokuwiki/bin"])
    return debian("php", "php-cli")


@dataclass
class Wiki:
    folder: Path
    url: str
    log: Path

    def write(self, page, text):
        (self.folder / f"data/pages/{page}.txt").write_text(text)

    def end_sessions(self, after):
        """Log everyone out at a later request."""
        (self.folder / "countdown").write_text(str(after))

    def logins(self):
        return self.log.read_text().count("]: POST /")


@contextmanager
def serving():
    php, (port,) = install(), free_ports(1)
    with workspace("dokuwiki") as (folder, stack):
        for name in ("conf", "sessions", *(f"data/{name}" for name in _DATA)):
            (folder / name).mkdir(parents=True)
        settings = {"savedir": f"'{folder}/data'", "useacl": 1, "updatecheck": 0, "dnslookups": 0, "indexdelay": 0}
        files = {
            "prepend.php": _PREPEND,
            "countdown": "0",
            "conf/local.php": "<?php\n" + "".join(f"$conf['{name}'] = {value};\n" for name, value in settings.items()),
            "conf/acl.auth.php": "*\t@ALL\t0\n*\t@user\t1\n",
            "conf/users.auth.php": f"{USER}:{hashlib.md5(PASSWORD.encode()).hexdigest()}:Ann:ann@example.org:user\n",
        }
        for name, text in files.items():
            (folder / name).write_text(text)
        options = [f"-dauto_prepend_file={folder}/prepend.php", f"-dsession.save_path={folder}/sessions"]
        server = stack.enter_context(Daemon("php", [php, *options, "-S", f"127.0.0.1:{port}", "-t", _CODE], folder))
        server.wait_until(lambda: listening(port))
        yield Wiki(folder, f"http://wiki.localhost:{port}/doku.php", server.log)

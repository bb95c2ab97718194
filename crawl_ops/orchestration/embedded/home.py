"""The files and secrets in the embedded Airflow's folder, which only its owner can enter."""

import base64
import fcntl
import hashlib
import json
import os
import secrets
from pathlib import Path
from typing import IO


class Home:
    username = "admin"

    def __init__(self, root: Path) -> None:
        self.root = root
        self.password_file = root / "password.json"  # maps the user's name to the password
        self.log_file = root / "airflow.log"
        self.address_file = root / "address.json"  # the port and process of the Airflow that was started last
        self.ready_file = root / "ready"  # exists once the DAG can be triggered
        self.start_lock = root / "door.lock"  # held while a command starts or joins Airflow
        self.server_lock = root / "server.lock"  # held by Airflow's processes while any of them lives
        # Shared by the commands that use Airflow. The kernel frees a killed command's share.
        self.users_lock = root / "users.lock"

    @classmethod
    def of_this_airflow(cls) -> "Home | None":
        """Return the home of the Airflow that this code runs in, or None if that is a user's own."""
        root = os.environ.get("JOBSTREAM_EMBEDDED")
        return cls(Path(root)) if root else None

    def alert_receipt(self, run_id: str) -> Path:
        """Return the file that marks a failed run's alert as sent. `run` waits for it before it stops Airflow."""
        return self.root / "alerted" / hashlib.sha256(run_id.encode()).hexdigest()

    def create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        self.root.chmod(0o700)

    def password(self) -> str:
        initial = json.dumps({self.username: secrets.token_urlsafe(15)})
        return str(json.loads(_read_or_create(self.password_file, initial))[self.username])

    def key(self, name: str, size: int = 32) -> str:
        return _read_or_create(self.root / f"{name}.key", base64.urlsafe_b64encode(secrets.token_bytes(size)).decode())


def try_lock(file: IO[str]) -> bool:
    """Take a file's exclusive lock if nobody else holds or shares it, and return whether that succeeded."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _read_or_create(path: Path, initial: str) -> str:
    """Return a private file's text, first writing `initial` to it if it has none."""
    path.touch(mode=0o600)
    if not path.stat().st_size:
        path.write_text(initial)
    return path.read_text()

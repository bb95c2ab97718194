"""The embedded Airflow's folder, which only its owner can enter."""

import base64
import hashlib
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

USERNAME = "admin"


@dataclass(frozen=True, slots=True)
class Home:
    root: Path

    @classmethod
    def of_this_airflow(cls) -> "Home | None":
        """Inside Airflow: the home if it is the embedded one, and None if it is a user's own."""
        root = os.environ.get("JOBSTREAM_EMBEDDED")
        return cls(Path(root)) if root else None

    @property
    def password_file(self) -> Path:
        return self.root / "password.json"

    @property
    def log_file(self) -> Path:
        return self.root / "airflow.log"

    @property
    def address_file(self) -> Path:
        """The port and process of the Airflow that was started last."""
        return self.root / "address.json"

    @property
    def ready_file(self) -> Path:
        """Exists once the DAG can be triggered."""
        return self.root / "ready"

    @property
    def door_lock(self) -> Path:
        """Held while a command starts or joins Airflow."""
        return self.root / "door.lock"

    @property
    def server_lock(self) -> Path:
        """Held by Airflow's processes while any of them lives."""
        return self.root / "server.lock"

    @property
    def users_lock(self) -> Path:
        """Shared by the commands that use Airflow. The kernel frees a killed command's share."""
        return self.root / "users.lock"

    def alert_receipt(self, run_id: str) -> Path:
        """Exists once a failed run's alert has gone out, so that `run` does not stop Airflow before."""
        return self.root / "alerted" / hashlib.sha256(run_id.encode()).hexdigest()

    def create(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        self.root.chmod(0o700)

    def password(self) -> str:
        made = json.dumps({USERNAME: secrets.token_urlsafe(15)})
        return str(json.loads(_keep(self.password_file, made))[USERNAME])

    def key(self, name: str, size: int = 32) -> str:
        return _keep(self.root / f"{name}.key", base64.urlsafe_b64encode(secrets.token_bytes(size)).decode())


def _keep(path: Path, made: str) -> str:
    """The private file's text, which is `made` if it had none."""
    path.touch(mode=0o600)
    if not path.stat().st_size:
        path.write_text(made)
    return path.read_text()

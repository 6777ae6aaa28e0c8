"""An SSH key and a timestamp authority, both of which are thrown away."""

import shutil
import subprocess
from pathlib import Path

SSH_KEY = "ada"
# A certificate is judged at its token's time, so it cannot expire on us. The century is for other tools.
CERTIFICATE = "openssl req -x509 -newkey rsa:2048 -nodes -days 36500"
AUTHORITY = """[authority]
serial = serial
signer_cert = tsa.pem
signer_key = tsa.key
signer_digest = sha256
digests = sha256
default_policy = 1.2.3.4
"""


def shell(script: str, folder: Path) -> None:
    done = subprocess.run(script, shell=True, cwd=folder, capture_output=True)
    assert done.returncode == 0, done


def make(secrets: Path, public: Path) -> None:
    """Makes the keys in `secrets`, and writes what a verifier must trust to `public`."""
    secrets.mkdir()
    shell(f"ssh-keygen -q -t ed25519 -N '' -C '' -f {SSH_KEY}", secrets)
    (public / "allowed_signers").write_text(f"ada@example.com {(secrets / f'{SSH_KEY}.pub').read_text().strip()}\n")

    shell(f"{CERTIFICATE} -subj /CN=ca -keyout ca.key -out ca.pem", secrets)
    extensions = "-addext basicConstraints=CA:false -addext extendedKeyUsage=critical,timeStamping"
    shell(f"{CERTIFICATE} -subj /CN=tsa -keyout tsa.key -out tsa.pem -CA ca.pem -CAkey ca.key {extensions}", secrets)
    (secrets / "tsa.cnf").write_text(AUTHORITY)
    shutil.copyfile(secrets / "ca.pem", public / "timestamp_ca.pem")


def answer_timestamp_query(secrets: Path, query: Path) -> Path:
    shell(f"openssl ts -reply -config tsa.cnf -section authority -queryfile {query} -out reply.tsr", secrets)
    return secrets / "reply.tsr"

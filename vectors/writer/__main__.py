"""Replaces `vectors/format-2` and `vectors/format-2.sha256`. Run it from the repository's top folder:

    python3 -m vectors.writer RESEAL

RESEAL is the command, built with PostgreSQL. This also needs PostgreSQL's server programs, `ssh-keygen`, `openssl`, and
a Linux with user namespaces and Landlock. Once the release is out, its folder is frozen, and `FOLDER` must change.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from . import agents, bundles, checksums, expectations, interfaces, keys, postgres, runs, sqlite, upstream
from .command import Reseal

VECTORS = Path(__file__).resolve().parents[1]
FOLDER = VECTORS / "format-2"
# A store keeps the paths of agent files and workspaces, so the runs are made in a folder with a plain name.
SHOP = Path("/tmp/shop")


def write_stores_and_bundles(binary: Path, secrets: Path, cluster: postgres.Cluster, out: Path) -> None:
    with upstream.serving() as url:
        database = cluster.create_database()
        with agents.shop(SHOP):
            runs.make_all(Reseal(binary, SHOP, database), url, secrets / keys.SSH_KEY)
        (out / "postgres.sql").write_text(cluster.dump(database))

        with agents.shop(SHOP):
            reseal = Reseal(binary, SHOP)
            runs.make_all(reseal, url, secrets / keys.SSH_KEY)
            sqlite.copy_store(SHOP / ".reseal", out / "store")
            bundles.write(reseal, secrets, out / "bundles")
            interfaces.write(reseal, out)


def main(binary: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary, postgres.running() as cluster:
        # The private keys stay in `secrets`, and are deleted with it.
        secrets, out = Path(temporary, "secrets"), Path(temporary, "out")
        agents.write(out / "agents")
        keys.make(secrets, public=out / "agents")
        write_stores_and_bundles(binary, secrets, cluster, out)
        # The shop is gone by now, as it is wherever these expectations are checked.
        expectations.write(binary, cluster, out)
        shutil.rmtree(FOLDER, ignore_errors=True)
        shutil.copytree(out, FOLDER)
    print(checksums.write(FOLDER))
    print("Put that sum of sums into FORMAT_2, in host/tests/it/released.rs.", file=sys.stderr)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(strict=True))

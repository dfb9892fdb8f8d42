"""Images made without a registry: Debian by debootstrap, and PostgreSQL and SeaweedFS from conda-forge on top of it."""

import os
import re
import shutil
import ssl
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.builders import ROOT

LIBRARIES = sysconfig.get_path("purelib")
# The image's libraries are 7 GB. Unless told otherwise, it gets a few of them and borrows the rest from this
# environment, which must then have Debian's Python version.
BORROWS = not os.environ.get("FULL_IMAGE") and sys.version_info[:2] == (3, 11)
INSTALLED_ANYWAY = ("docker", "psycopg2-binary")

# What the upstream image does with its variables and its folder of scripts.
POSTGRES_ENTRYPOINT = """#!/bin/sh -e
export PGDATA=/var/lib/postgresql/data PGUSER="$POSTGRES_USER" PGHOST=/tmp
if [ ! -d "$PGDATA" ]; then
    echo "$POSTGRES_PASSWORD" > /tmp/password
    initdb --username "$PGUSER" --pwfile /tmp/password --encoding UTF8 --auth-host scram-sha-256
    echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
    pg_ctl start --options "-c listen_addresses="
    createdb "$POSTGRES_DB"
    for script in /docker-entrypoint-initdb.d/*.sql; do psql "$POSTGRES_DB" --file "$script"; done
    pg_ctl stop
fi
exec postgres -c "listen_addresses=*"
"""


def make_base(folder, tag):
    """One image is both the base of ours and the stand-in for the two upstream services."""
    root = folder / "root"
    _run("debootstrap", "--variant=minbase", "--include=ca-certificates,wget", "bookworm", root)
    shutil.rmtree(root / "var/cache/apt/archives")
    services = folder / "services"  # conda's programs know where they were installed
    _run("micromamba", "create", "-y", "-p", services, "-c", "conda-forge", "postgresql=18", "seaweedfs=4.18")
    shutil.copytree(services, root / services.relative_to("/"), symlinks=True)
    _script(root / "usr/local/bin/start-postgres", POSTGRES_ENTRYPOINT)
    (root / "var/lib/postgresql").mkdir()
    os.chown(root / "var/lib/postgresql", 999, 999)
    with (root / "etc/passwd").open("a") as users:
        print("postgres:x:999:999::/tmp:/bin/sh", file=users)

    # The build must trust whatever this host trusts to reach its packages.
    shutil.copyfile(ssl.get_default_verify_paths().cafile, root / "etc/ssl/host.pem")
    variables = {
        "PATH": f"/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{services}/bin",
        "SSL_CERT_FILE": "/etc/ssl/host.pem",
        "PIP_CERT": "/etc/ssl/host.pem",
    }
    if BORROWS:
        pinned = set(re.findall(r"^([\w.-]+)==", (ROOT / "requirements.txt").read_text(), re.MULTILINE))
        (root / "etc/borrowed.txt").write_text("\n".join(pinned - set(INSTALLED_ANYWAY)))
        # Debian's Python is old enough for Prefect to need one library more than this environment does.
        _run(sys.executable, "-m", "uv", "pip", "install", "--target", root / "opt/more", "async-timeout")
        variables |= {"UV_EXCLUDE": "/etc/borrowed.txt", "PYTHONPATH": f"{LIBRARIES}:/opt/more"}
        for program in ("dvc", "mlflow", "prefect"):
            launcher = Path(sys.executable).with_name(program).read_text().partition("\n")[2]
            _script(root / "usr/local/bin" / program, f"#!/opt/venv/bin/python\n{launcher}")
    _run("tar", "--create", "--file", folder / "root.tar", "--directory", root, ".")
    changes = [word for name, value in variables.items() for word in ("--change", f"ENV {name}={value}")]
    _run("docker", "import", *changes, folder / "root.tar", tag)
    shutil.rmtree(folder)


def compose_override():
    """What the stand-ins and the borrowing image need beyond docker/compose.yaml."""
    borrowed = {"volumes": [f"{LIBRARIES}:{LIBRARIES}:ro"]} if BORROWS else {}
    postgres = {"user": "postgres", "entrypoint": ["start-postgres"]}
    services = {"postgres": postgres, "mlflow": dict(borrowed), "prefect": dict(borrowed), "worker": {}}
    for name in ("prefect", "worker"):  # each check starts a Python, and no test waits for these two once they are up
        services[name]["healthcheck"] = {"interval": "15s"}
    return {"services": services}


def _script(path, text):
    path.write_text(text)
    path.chmod(0o755)


def _run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]

import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.services import images
from tests.services.cluster import started
from tests.services.stack import Stack


@pytest.fixture(scope="session")
def cluster():
    with started() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def stack(tmp_path_factory):
    base = f"faithful-agent-test-{uuid.uuid4().hex[:8]}"
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)  # its path is repeated in the image, where PostgreSQL is not root
    images.make_base(folder, base)
    stack = Stack(tmp_path_factory.mktemp("stack"), base)
    try:
        stack.up()
        yield stack
    finally:
        stack.remove()
        subprocess.run(["docker", "rmi", base], capture_output=True)

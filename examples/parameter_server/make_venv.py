"""Makes a venv.zip with TensorFlow for the Python of the cluster's default image: python make_venv.py venv.zip

Inside that image, `python -m venv venv`, pip and `zip -ry venv.zip venv` would do the same.
"""

import stat
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

VERSION, HOME = "3.11", "/opt/conda/bin"
PLATFORMS = ("manylinux2010", "manylinux2014", "manylinux_2_27", "manylinux_2_28", "manylinux_2_31")

with tempfile.TemporaryDirectory() as packages, zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as archive:
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--no-deps", "--only-binary=:all:"]
    for_the_image = [f"--python-version={VERSION}", *(f"--platform={name}_x86_64" for name in PLATFORMS)]
    requirements = Path(__file__).with_name("requirements.txt")
    subprocess.run([*pip, *for_the_image, f"--target={packages}", f"--requirement={requirements}"], check=True)
    for path in sorted(Path(packages).rglob("*")):
        archive.write(path, f"venv/lib/python{VERSION}/site-packages/{path.relative_to(packages)}", compresslevel=1)
    archive.writestr("venv/pyvenv.cfg", f"home = {HOME}\ninclude-system-site-packages = false\n")
    interpreter = zipfile.ZipInfo("venv/bin/python")
    interpreter.external_attr = (stat.S_IFLNK | 0o777) << 16
    archive.writestr(interpreter, f"{HOME}/python")

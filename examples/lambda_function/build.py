"""Build the function's zip, on any system: python build.py --python 3.13 --platform arm64"""

import argparse
import compileall
import py_compile
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
RUNNING = f"{sys.version_info.major}.{sys.version_info.minor}"
MACHINES = {"x86_64": "x86_64", "arm64": "aarch64"}


def install(requirements, python, platform, target):
    # Lambda's Pythons have glibc 2.34 from 3.12 on, and 2.26 before.
    glibc = 34 if int(python.split(".")[1]) >= 12 else 26
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", target]
    command += ["--only-binary=:all:", "--implementation=cp", f"--python-version={python}"]
    command += [f"--platform={tag}_{MACHINES[platform]}" for tag in tags]
    if subprocess.run([*command, *requirements]).returncode:
        sys.exit("pip failed; no zip was written")
    shutil.rmtree(Path(target, "bin"), ignore_errors=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=RUNNING, choices=[f"3.{minor}" for minor in range(9, 15)])
    parser.add_argument("--platform", default="x86_64", choices=MACHINES)
    parser.add_argument("--library", default=str(HERE.parent.parent), help="ezai_lite's checkout or wheel")
    parser.add_argument("--output", default="function.zip")
    parser.add_argument("requirements", nargs="*", help="more for pip to add, such as 'psycopg[binary]'")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as target:
        install([args.library, *args.requirements], args.python, args.platform, target)
        shutil.copy(HERE / "handler.py", target)
        if args.python == RUNNING:
            # Lambda cannot write bytecode, and a zip loses the exact times that ordinary bytecode goes by.
            mode = py_compile.PycInvalidationMode.CHECKED_HASH
            compileall.compile_dir(target, ddir="/var/task", quiet=2, invalidation_mode=mode)
        else:
            print(f"No bytecode, so cold starts are slower; build with Python {args.python} to include it.")
        with zipfile.ZipFile(args.output, "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(Path(target).rglob("*")):
                path.chmod(0o755)  # Lambda runs it as another user
                archive.write(path, path.relative_to(target))
    print(f"{args.output}: {Path(args.output).stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()

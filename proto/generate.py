"""Write the Python code for the protos: `python proto/generate.py [FOLDER]`."""

import sys
from pathlib import Path

from grpc_tools import protoc

HERE = Path(__file__).resolve().parent
WELL_KNOWN = Path(protoc.__file__).with_name("_proto")

if __name__ == "__main__":
    root = sys.argv[1] if len(sys.argv) > 1 else HERE.parent
    outputs = [f"--{kind}_out={root}" for kind in ("python", "pyi", "grpc_python")]
    sources = [str(path) for path in sorted(HERE.rglob("*.proto"))]
    sys.exit(protoc.main(["protoc", f"-I{HERE}", f"-I{WELL_KNOWN}", *outputs, *sources]))

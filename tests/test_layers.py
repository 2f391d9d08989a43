"""Imports in the library point one way."""

import ast
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LIBRARY = ROOT / "steps" / "tdsv"
LAYERS = (
    *("errors parts", "core", "kernels", "frontend", "models", "backends", "systems"),
    *("io", "data", "config", "inference", "parallel", "experiment", "report", "corpora", "cli __init__"),
)
LEVELS = {name: level for level, names in enumerate(LAYERS) for name in names.split()} | {"__version__": 0}
MATHEMATICS = LEVELS["systems"]
FILES_AND_PROCESSES = {"os", "io", "pathlib", "shutil", "tempfile", "subprocess", "multiprocessing", "concurrent"}
FILES_AND_PROCESSES |= {"socket", "pickle", "zipfile", "yaml", "soundfile", "kaldiio", "matplotlib"}
FILE_CALLS = {"open", "np.load", "np.save", "np.savez", "np.fromfile", "np.loadtxt", "np.savetxt", "np.memmap"}
MODULES = {path.relative_to(LIBRARY).as_posix(): ast.parse(path.read_bytes()) for path in LIBRARY.rglob("*.py")}


def imports(tree):
    """Dotted names, split. Those inside functions count too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def level(module):
    return LEVELS[module.split("/")[0].removesuffix(".py")]


def test_every_folder_and_loose_module_is_a_layer():
    assert LEVELS.keys() - {"__version__"} == {module.split("/")[0].removesuffix(".py") for module in MODULES}


def test_no_module_imports_from_a_layer_above():
    upward = [
        (module, ".".join(name))
        for module, tree in MODULES.items()
        for name in imports(tree)
        if name[0] == "tdsv" and name[1:] and level(name[1]) > level(module)
    ]
    assert upward == []


def test_the_mathematics_touches_no_files_and_starts_no_processes():
    """Exempt are the modules that start threads, look after the kernels' cache and open the encoder."""
    exempt = "core/threads.py", "kernels/loading.py", "frontend/network.py"
    for module, tree in MODULES.items():
        if 0 < level(module) <= MATHEMATICS and module not in exempt:
            assert not {name[0] for name in imports(tree)} & FILES_AND_PROCESSES, module
            assert not {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)} & FILE_CALLS


def test_one_module_alone_imports_kaldiio():
    sources = [path for folder in ("steps", "local", "utils") for path in (ROOT / folder).rglob("*.py")]
    importers = [
        path for path in sources if any(name[0] == "kaldiio" for name in imports(ast.parse(path.read_bytes())))
    ]
    assert importers == [LIBRARY / "io" / "archives.py"]

"""Starts the agent when, and only when, torch is imported.

`paceline run` puts this folder first on PYTHONPATH, so this runs in every Python process of the job. It imports nothing
that start-up has not loaded already, and then runs the user's own sitecustomize.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

# A private name, so that the job's environment may hold another version of Paceline.
_AGENT = "_paceline_agent"
_HERE = os.path.dirname(os.path.abspath(__file__))


def _start_agent(folder: str = os.path.join(os.path.dirname(_HERE), "agent"), name: str = _AGENT) -> None:
    try:
        import importlib.util

        spec = importlib.util.spec_from_file_location(name, os.path.join(folder, "__init__.py"))
        if spec is None or spec.loader is None:
            raise ImportError(folder)
        agent = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(agent)
        agent.install()
    except Exception as error:
        if os.environ.get("PACELINE_TRIAL"):
            raise  # Nothing would stop the trial before a checkpoint.
        sys.stderr.write(f"paceline: not recording this process: {error!r}. Training goes on.\n")


class _TorchFinder:
    """Lets the other finders locate torch, and runs the agent right after it."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_then_start(module: "ModuleType") -> None:
            execute(module)
            if module.__name__ == "torch" and self in sys.meta_path:
                sys.meta_path.remove(self)
                _start_agent()

        spec.loader.exec_module = execute_then_start  # type: ignore[method-assign]
        return spec


def _run_users_sitecustomize() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    own = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", own)


if os.environ.get("PACELINE_FOLDER"):
    sys.meta_path.insert(0, _TorchFinder())
_run_users_sitecustomize()

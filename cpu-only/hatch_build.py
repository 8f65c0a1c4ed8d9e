"""The metadata of the CPU-only build: the main project's, with onnxruntime in place of onnxruntime-gpu."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface


class WithoutCuda(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        main = tomllib.loads(Path(self.root, "..", "pyproject.toml").read_text(encoding="utf-8"))["project"]
        metadata.update({name: main[name] for name in metadata["dynamic"] if name in main})
        metadata["dependencies"] = [line.replace("onnxruntime-gpu", "onnxruntime") for line in main["dependencies"]]
        del metadata["optional-dependencies"]["cuda"]

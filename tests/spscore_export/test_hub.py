"""Models by their hub ids, against a hub that these tests serve from folders."""

import hashlib
import inspect
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import peft
import pytest
import torch
import transformers

import spscore
from spscore.store.bundle import read_manifest
from tests import tiny, tiny_language

pytestmark = pytest.mark.usefixtures("fp32_only")
ROWS = tiny.pairs(4)
FIRST, SECOND = "1" * 40, "2" * 40
COMMITS = {"v1": FIRST, "main": SECOND, FIRST: FIRST, SECOND: SECOND}
STUDY = 'methods = ["maxprob"]\n[[models]]\nmodel = "us/model"\n[[sets]]\nfile = "test.jsonl"\nsetting = "IID"'
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}


def folder_of(repository, commit):
    return Path("hub", repository, commit)


class Hub(BaseHTTPRequestHandler):
    """Serves /OWNER/NAME/resolve/REVISION/FILE from `folder_of`, and an empty listing for anything under /api."""

    def do_HEAD(self):
        path = self.path.partition("?")[0].strip("/").split("/", 4)
        status, content, headers = 200, b"[]", {}
        if path[0] != "api":
            owner, name, _, revision, file = path
            if revision not in COMMITS:
                status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
            elif (found := folder_of(f"{owner}/{name}", COMMITS[revision]) / file).is_file():
                content = found.read_bytes()
                headers = {"X-Repo-Commit": COMMITS[revision], "ETag": hashlib.sha256(content).hexdigest()}
            else:
                status, headers = 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": COMMITS[revision]}
        self.send_response(status)
        for header in (headers | {"Content-Length": len(content)}).items():
            self.send_header(*header)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def conversions(monkeypatch):
    """Serve the hub, allow no other connection, and return the models that transformers set out to have converted."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address, asked, connect = f"http://127.0.0.1:{server.server_port}", [], socket.create_connection

    def connect_locally(to, *rest, **options):
        assert to == server.server_address
        return connect(to, *rest, **options)

    monkeypatch.setattr(socket, "create_connection", connect_locally)
    settings = {
        "ENDPOINT": address,
        "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
        "HF_HUB_CACHE": str(Path("cache").absolute()),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
    monkeypatch.setattr(transformers.utils.hub.hf_api(), "endpoint", address)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    monkeypatch.setattr("transformers.modeling_utils.auto_conversion", lambda name, **_: asked.append(name))
    yield asked
    server.shutdown()
    server.server_close()


def logits():
    return spscore.score(ROWS).table["logits"].to_pylist()


@pytest.mark.parametrize(("flags", "commit"), [([], SECOND), (["--revision", "v1"], FIRST)])
def test_the_revision_is_exported_and_its_commit_is_recorded(cli, flags, commit):
    tiny.checkpoint(folder_of("us/model", FIRST), labels=("a", "b"), **NO_DROPOUT)
    tiny.checkpoint(folder_of("us/model", SECOND), seed=1, **NO_DROPOUT)
    assert commit in cli("export", "us/model", *flags).out
    assert read_manifest(Path("artifacts/model")).commit == commit
    np.testing.assert_allclose(logits(), tiny.pytorch_logits(folder_of("us/model", commit), ROWS), atol=1e-4)


def test_a_language_model_is_read_from_its_revision_alone():
    tiny_language.checkpoint(folder_of("us/model", FIRST))
    assert read_manifest(spscore.export("us/model", revision="v1", precision="fp32")).commit == FIRST


def test_a_revision_that_is_not_there_is_named(cli):
    tiny.checkpoint(folder_of("us/model", SECOND))
    assert cli("export", "us/model", "--revision", "v9").refused("--revision", "v9")


def test_an_adapter_takes_its_bases_weights_and_tokenizer_from_the_revision_that_it_pins(cli):
    base = tiny.checkpoint(folder_of("us/base", FIRST), **NO_DROPOUT)
    later = tiny.checkpoint(folder_of("us/base", SECOND), seed=1, **NO_DROPOUT) / "tokenizer.json"
    changed = json.loads(later.read_text())
    changed["model"]["vocab"] = {token: number for number, token in enumerate(tiny.SPECIALS + tiny.VOCABULARY[:4:-1])}
    later.write_text(json.dumps(changed))
    settings = peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)
    network = peft.get_peft_model(tiny.model(**NO_DROPOUT), settings, revision="v1")
    network.peft_config["default"].base_model_name_or_path = "us/base"
    network.save_pretrained(folder_of("us/adapter", FIRST), save_embedding_layers=False)
    assert "us/base" in cli("export", "us/adapter", "--revision", FIRST, "--labels", "a,b,c").out
    manifest = read_manifest(Path("artifacts/model"))
    assert (manifest.commit, manifest.base, manifest.base_commit) == (FIRST, "us/base", FIRST)
    np.testing.assert_allclose(logits(), tiny.pytorch_logits(base, ROWS, network), atol=1e-4)


def test_no_command_asks_the_hub_to_convert_a_model_without_safetensors(conversions, data, monkeypatch):
    monkeypatch.setattr(inspect.getmodule(spscore.study), "report", lambda *_, **__: SimpleNamespace(out=""))
    folder = tiny.checkpoint(folder_of("us/model", SECOND), **NO_DROPOUT)
    (folder / "model.safetensors").unlink()
    torch.save(tiny.model().state_dict(), folder / "pytorch_model.bin")
    Path("study.toml").write_text(STUDY)

    spscore.export("us/model")
    spscore.finetune("us/model", tiny.animal_rows(20), out="trained", epochs=1)
    spscore.study("study.toml")
    # transformers itself does ask, which also shows that the user's own calls are left as they were.
    transformers.AutoModel.from_pretrained("us/model", revision=SECOND)
    for thread in threading.enumerate():
        if "auto_conversion" in thread.name:
            thread.join()
    assert conversions == ["us/model"]

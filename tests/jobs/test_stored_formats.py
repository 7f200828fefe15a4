"""What users stored with a release opens in every later one. The example run stands for format 1."""

import shutil
import socket

from armor_async import Record
from tests.support import ROOT, status_of


def test_a_folder_of_format_1_opens_whole(armor, tmp_path):
    folder = shutil.copytree(ROOT / "examples/model-written-run", tmp_path / "old")
    records = [Record.from_json(line) for line in (folder / "rubrics.jsonl").read_bytes().splitlines()]
    assert len(records) == 8
    assert "accepted" in armor("show", folder, "discount").stdout
    assert [armor(command, folder).returncode for command in ("status", "report")] == [0, 0]


def test_its_replies_are_replayed_with_no_model_to_ask(armor, tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "examples/model-written-run", tmp_path / "old")
    monkeypatch.setenv("ARMOR_OUTAGE_LIMIT", "1")
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        model = f"compatible:model-written@http://127.0.0.1:{unanswered.getsockname()[1]}/v1"
        result = armor("run", ROOT / "examples/queries.jsonl", "--out", folder, "--model", model, "--rounds", 3)
    assert result.returncode == 0, result.stderr
    assert status_of(folder)["calls"] == 0 < status_of(folder)["replayed"]

"""Planning a policy's training."""

from types import SimpleNamespace

import toy

from simultrans.recipes import jobs


def test_each_recogniser_and_recording_has_its_own_guesses(tmp_path, monkeypatch):
    folders = []
    monkeypatch.setattr(jobs, "recognise", lambda *given: folders.append(given[-1]))
    monkeypatch.setattr(jobs, "read_passages", lambda *_: [])
    talks = toy.write_talks(tmp_path / "talks", 1, 0)
    (talks / "audio").mkdir()
    info = SimpleNamespace(languages=("vf", "en"))
    job = jobs.PolicyJob("dqn", None, "model", info, None, None)
    for asr, sound in (("tiny", b"1"), ("base", b"1"), ("base", b"2"), ("tiny", b"1")):
        (talks / "audio" / "0.wav").write_bytes(sound)
        job.with_talks(talks, asr, tmp_path / "run")
    assert len(set(folders)) == 3 and folders[0] == folders[3]

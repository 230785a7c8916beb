import os

import av
import numpy as np
import pytest
import soundfile

from audioref import MelDataset
from audioref.datasets.audio import find_recordings

WAVE = np.sin(np.arange(4096, dtype=np.float32) / 9) / 2


def write_mp4(path, sound, picture):
    with av.open(str(path), "w", format="mp4") as file:
        frames = {}
        if sound:
            frames[file.add_stream("aac", 16000, layout="mono")] = frame = av.AudioFrame.from_ndarray(
                WAVE[None], "fltp", "mono"
            )
            frame.sample_rate = 16000
        if picture:
            frames[file.add_stream("mpeg4", 10, width=16, height=16)] = av.VideoFrame(16, 16, "yuv420p")
        for stream, frame in frames.items():
            file.mux([*stream.encode(frame), *stream.encode()])


def test_a_recording_is_found_whatever_its_suffix(tmp_path):
    formats = {"a.sph": "NIST", "a.aifc": "AIFF", "a.WV1": "NIST", "no suffix": "WAV", "a.0": "FLAC", "a.x": "OGG"}
    for name, form in formats.items():
        soundfile.write(tmp_path / name, WAVE, 16000, format=form)
    write_mp4(tmp_path / "sound.mp4", sound=True, picture=False)
    assert [path.name for path in find_recordings(tmp_path)] == sorted([*formats, "sound.mp4"])
    assert MelDataset(tmp_path / "no suffix").paths == [str(tmp_path / "no suffix")]


def test_other_files_and_backup_copies_are_left_out(tmp_path):
    soundfile.write(tmp_path / "a.wav.bak", WAVE, 16000, format="WAV")
    (tmp_path / "README").write_text("Notes", encoding="utf-16")
    (tmp_path / "a.f0").write_bytes(b"\xff\xfb" + np.random.default_rng(0).bytes(2000))
    os.mkfifo(tmp_path / "pipe")
    write_mp4(tmp_path / "lips.mp4", sound=False, picture=True)
    assert find_recordings(tmp_path) == []


def test_a_video_with_sound_is_read_only_when_it_is_named(tmp_path):
    write_mp4(tmp_path / "talk.mp4", sound=True, picture=True)
    with pytest.raises(ValueError, match=r"talk\.mp4 is a video with sound.*pass the paths"):
        MelDataset(tmp_path)
    assert len(MelDataset(tmp_path / "talk.mp4")[0][0]) > 0


def test_a_link_to_a_missing_folder_is_named(tmp_path):
    (tmp_path / "speakers").symlink_to(tmp_path / "not mounted")
    with pytest.raises(FileNotFoundError, match=r"speakers is a link to .*not mounted"):
        find_recordings(tmp_path)


def test_an_unreadable_subfolder_is_named_unless_it_is_the_systems(tmp_path, monkeypatch):
    # Permissions wouldn't stop root, whom containers run tests as.
    def scandir(path, real=os.scandir):
        if path != str(tmp_path):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    (tmp_path / "lost+found").mkdir()
    assert find_recordings(tmp_path) == []
    (tmp_path / "locked").mkdir()
    with pytest.raises(PermissionError, match="locked can't be searched for recordings: Permission denied"):
        find_recordings(tmp_path)

"""Check a clip reader: audioref check THIS_FILE. Add --audio DIR to try it on your own recordings too."""

from typing import Any

import audioref
import audioref_conformance as ac


@ac.clip_reader(
    standardized=True,  # each clip has mean 0 and deviation 1
    full_scale=1.0,  # if not standardized: what a full-scale sample becomes, or None if each clip gets its own gain
    channel=0,  # or another index, or "mean"
    edges="shift",  # or "pad": a window that overhangs the file stays centred, and is padded
    zero_pads=True,  # False if it fills a short file's clip another way, such as by repeating it
    resamples=True,  # False if files must already be at sample_rate
    sample_rate=None,  # or the only rate that it gives, such as 16000
    duration=None,  # or the only duration that it gives, in seconds
    formats=("wav", "flac", "ogg", "mp3"),
)
def my_clip_reader(path: str, center: float, duration: float, sample_rate: int) -> Any:
    # Return `duration` seconds around `center` seconds of the file, as a 1-D tensor or array; or None to skip it.
    # For a dataset over a table, build a table of one row. For code that takes a start, pass center - duration / 2.
    dataset = audioref.ClipDataset({"fn": [path], "pos": [center]}, "", sample_rate, duration)
    clip, _row = dataset[0]
    return clip

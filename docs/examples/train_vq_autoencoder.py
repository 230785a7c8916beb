"""Train a small VQ autoencoder on the log-mels of a folder of audio. Run it again to resume.

python train_vq_autoencoder.py AUDIO_FOLDER checkpoint.pt
torchrun --standalone --nproc-per-node 2 train_vq_autoencoder.py AUDIO_FOLDER checkpoint.pt
"""

import argparse
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

import audioref

SAMPLE_RATE, HOP, BANDS = 24_000, 300, 80
CROP_FRAMES = 32
REPORT_EVERY = 10
HOLD_OUT_EVERY = 5


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Conv1d(BANDS, 64, 3, padding=1), nn.GELU(), nn.Conv1d(64, 16, 2, stride=2))
        self.quantizer = audioref.VectorQuantizer(latent_dim=16, num_tokens=32, decay=0.9, max_age=10)
        self.decoder = nn.Sequential(
            nn.ConvTranspose1d(16, 64, 2, stride=2), nn.GELU(), nn.Dropout(0.05), nn.Conv1d(64, BANDS, 1)
        )

    def forward(self, mels: torch.Tensor) -> torch.Tensor:
        """The loss on log-mels (B, bands, frames)."""
        codes, _, commitment = self.quantizer(self.encoder(mels))
        return F.mse_loss(self.decoder(codes), mels) + commitment


def read_folder(folder: Path) -> list[dict]:
    """Every readable recording that a crop fits in, cut to an even number of frames for the encoder's stride."""
    recordings = audioref.MelDataset(folder, SAMPLE_RATE, channel="mean", on_error="skip")
    items = []
    for path, recording in zip(recordings.paths, recordings, strict=True):
        if recording is not None and (frames := len(recording[0]) // (2 * HOP) * 2) >= CROP_FRAMES:
            wave, mel = recording
            items.append({"item_name": str(path), "wav": wave[: frames * HOP], "mel": mel.T[:frames]})
        elif recording is not None:
            warnings.warn(f"skipping {path}: it is shorter than a crop", stacklevel=1)
    return items


@torch.no_grad()
def validate(model: Autoencoder, loader: Iterable[dict], device: torch.device) -> float:
    """The mean loss for each frame. In evaluation mode there is no dropout, and the codebook stays as it is."""
    model.eval()
    losses = audioref.InfStorageLossAccumulator()
    for batch in loader:
        losses.add_loss("total", model(batch["mels"].to(device)), weight=batch["lengths"].sum())
    model.train()
    return float(losses.as_dict()["loss_total"])


def save(parts: dict, step: int, path: Path) -> None:
    """Written beside its place and then renamed, so that a kill never leaves half a checkpoint."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    torch.save({"step": step, **{name: part.state_dict() for name, part in parts.items()}}, partial)
    partial.replace(path)


def train(folder: Path, checkpoint: Path, steps: int, batch_size: int, workers: int, device: torch.device) -> None:
    rank, world_size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    items = read_folder(folder)
    held_out = items[::HOLD_OUT_EVERY]
    kept = [item for index, item in enumerate(items) if index % HOLD_OUT_EVERY]
    crops, whole = audioref.CropCollater(CROP_FRAMES, HOP), audioref.CropCollater(None, HOP)
    loader = audioref.build_dataloader(
        kept, batch_size=batch_size, num_workers=workers, collate_fn=crops, persistent_workers=True
    )
    # Rank 0 validates alone, so this loader isn't sharded. Batches of one recording hold no padding.
    validation = audioref.build_dataloader(held_out, world_size=1, batch_size=1, shuffle=False, collate_fn=whole)

    torch.manual_seed(0)
    model = Autoencoder().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.999)

    # These parts are equal on all ranks, so rank 0's checkpoint serves every rank.
    parts = {"model": model, "optimizer": optimizer, "scheduler": scheduler, "loader": loader}
    step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        step = saved["step"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    loss_on = nn.parallel.DistributedDataParallel(model) if world_size > 1 else model
    losses = audioref.InfStorageLossAccumulator()
    while step < steps:
        for batch in loader:
            # Each rank and step has its own dropout, and a resumed run has the same without saving a generator.
            torch.manual_seed(1 + step * world_size + rank)
            loss = loss_on(batch["mels"].to(device, non_blocking=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
            losses.add_loss("total", loss)
            step += 1
            if step % REPORT_EVERY == 0 or step == steps:
                mean, losses = losses.all_reduce()["loss_total"], audioref.InfStorageLossAccumulator()
                if rank == 0:
                    save(parts, step, checkpoint)
                    report = f"step {step}  loss {mean:.4f}  validation {validate(model, validation, device):.4f}"
                    print(f"{report}  perplexity {model.quantizer.perplexity():.1f}", flush=True)
            if step == steps:
                break


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--steps", type=int, default=200, help="stop at this step")
    parser.add_argument("--batch-size", type=int, default=4, help="on each rank")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--cuda", action="store_true", help="one GPU for each rank")
    args = parser.parse_args(argv)

    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0))) if args.cuda else torch.device("cpu")
    if args.cuda:
        torch.cuda.set_device(device)
    if "WORLD_SIZE" in os.environ:
        dist.init_process_group("nccl" if args.cuda else "gloo")
    train(args.folder, args.checkpoint, args.steps, args.batch_size, args.workers, device)
    if dist.is_initialized():
        dist.barrier()  # rank 0 may still be validating
        dist.destroy_process_group()


if __name__ == "__main__":
    main()

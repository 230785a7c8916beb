import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16), nn.Linear(16, 1))

    def training_step(self, batch):
        return self.net(batch[0]).square().mean()

    def validation_step(self, batch):
        self.log("count", len(batch[0]), sync_dist=True)
        self.net(batch[0])

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters())
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]


lightning.seed_everything(0)
train, valid = (DataLoader(TensorDataset(torch.randn(size, 16)), 2, shuffle=size > 8) for size in (64, 8))
trainer = lightning.Trainer(
    accelerator="gpu",
    devices=2,
    precision="16-mixed",
    gradient_clip_val=1,
    accumulate_grad_batches=2,
    max_epochs=20,
    default_root_dir=sys.argv[1],
    logger=False,
)
trainer.fit(Model(), train, valid, ckpt_path=sys.argv[2] if len(sys.argv) > 2 else None)

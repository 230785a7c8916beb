"""Correct data-parallel wrappers that work unlike the reference."""

import copy

import torch
from torch.func import functional_call
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

import audioref_conformance as ac


def run_in_turn(module, devices, inputs, kwargs):
    """No threads and no replicas: even chunks, last first. Returns outputs, buffers and sizes in the rows' order."""
    count = min(len(devices), len(tree_leaves(inputs)[0]))
    results = []
    for number in reversed(range(count)):

        def chunk(tensor, number=number):
            return tensor.tensor_split(count)[number].to(devices[number])

        state = {name: t.to(devices[number], copy=True) for name, t in module.state_dict(keep_vars=True).items()}
        arguments, keywords = tree_map_only(torch.Tensor, chunk, (inputs, kwargs))
        results.insert(0, (functional_call(module, state, arguments, keywords), state, len(tree_leaves(arguments)[0])))
    return zip(*results, strict=True)


@ac.data_parallel(scalars="mean", buffers="averaged", pad_value=0)
def sequential_with_averaged_buffers(module, devices):
    def call(*inputs, **kwargs):
        print("splitting over", devices)
        try:
            outputs, states, sizes = run_in_turn(module, devices, inputs, kwargs)
        except ArithmeticError as error:
            raise type(error)(f"{error}; chunk {min(len(devices), len(inputs[0]))}, counted from one") from error
        weights = torch.tensor(sizes, dtype=torch.float32, device=devices[0]) / sum(sizes)
        for name, buffer in module.named_buffers():
            buffer.copy_(torch.stack([state[name].to(devices[0]) for state in states]).mean(0))

        def join(*parts):
            if parts[0] is None:
                return None
            parts = [part.to(devices[0]) for part in parts]
            if parts[0].ndim == 0:
                return (torch.stack(parts) * weights).sum()
            return torch.nn.utils.rnn.pad_sequence([row for part in parts for row in part], batch_first=True)

        return tree_map(join, *outputs)

    return call


class LastingReplicas(torch.nn.Module):
    """Keeps one copy of the module for each device, gives the first device the fewest rows, and takes no keywords."""

    def __init__(self, module, devices):
        super().__init__()
        self.module, self.devices = module, devices
        self.copies = [copy.deepcopy(module).to(device) for device in devices[1:]]

    def forward(self, *inputs):
        rows = len(tree_leaves(inputs)[0])
        count = min(rows, len(self.devices))
        edges = [rows * number // count for number in range(count + 1)]
        for replica in self.copies:
            replica.train(self.module.training).load_state_dict(self.module.state_dict())
        outputs = []
        for number, device in enumerate(self.devices[:count]):
            span = slice(edges[number], edges[number + 1])
            chunk = tree_map_only(torch.Tensor, lambda tensor, s=span, d=device: tensor[s].to(d), inputs)
            weights = {name: parameter.to(device) for name, parameter in self.module.named_parameters()}
            try:
                outputs.append(functional_call([self.module, *self.copies][number], weights, chunk))
            except Exception as error:
                error.__notes__ = [f"on worker {number}"]
                raise
        return tree_map(self.join, *outputs)

    def join(self, *parts):
        return None if parts[0] is None else torch.cat([torch.atleast_1d(part).to(self.devices[0]) for part in parts])


@ac.data_parallel(keywords=False)
def lasting_replicas(module, devices):
    return LastingReplicas(module, devices)

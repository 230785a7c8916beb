"""Sound searches that share no habit with the reference."""

import torch.nn.functional as F
from scipy.spatial import KDTree

import audioref_conformance as ac


@ac.codebook_search()
def tree(x, codebook):
    return KDTree(codebook.cpu().double().numpy()).query(x.cpu().double().numpy())[1].tolist()


@ac.codebook_search()
def negated_expanded_form(x, codebook):
    return (-(x.pow(2).sum(1, keepdim=True) - 2 * x @ codebook.T + codebook.pow(2).sum(1))).max(-1).indices.int()


@ac.codebook_search(metric="cosine", dim=8)
def normalises_in_place(x, codebook):
    assert x.shape[1] == 8
    return (x.div_(x.norm(dim=1, keepdim=True)) @ F.normalize(codebook).T).argmax(1)
